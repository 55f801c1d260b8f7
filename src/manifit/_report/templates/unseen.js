// The rows that the page counts but that cannot be seen, and the buttons that bring them back.

function countUnseen(scatter, rows, isVisible) {
  let hidden = 0;
  let outside = 0;
  for (const row of rows) {
    if (scatter.isHidden(row)) hidden++;
    else if (!isVisible[row]) outside++;
  }
  return { hidden, outside };
}

function reportUnseen(scatter) {
  const isVisible = new Uint8Array(rowCount);
  scatter.eachVisible((row) => { isVisible[row] = 1; });
  const ofAll = countUnseen(scatter, allRows, isVisible);
  byId("outside").hidden = !ofAll.outside;
  byId("outside").textContent = `${rowsAre(ofAll.outside)} out of view`;

  const { hidden, outside } = countUnseen(scatter, scatter.selection ?? [], isVisible);
  const causes = [];
  if (hidden) causes.push(`${rowsAre(hidden)} hidden by the legend`);
  if (outside) causes.push(`${rowsAre(outside)} out of view`);
  byId("unseen").hidden = !causes.length;
  byId("unseen-causes").textContent = `Of these, ${causes.join(", and ")}.`;
}

// Colouring the map afresh brings back the rows that the legend hides.
function followUnseen(scatter, colorAfresh) {
  byId("outside").onclick = () => {
    scatter.bringIntoView(allRows);
    scatter.canvas.focus({ preventScroll: true });
  };
  byId("reveal").onclick = () => {
    if (scatter.selection.some((row) => scatter.isHidden(row))) colorAfresh();
    scatter.bringIntoView(scatter.selection);
    byId("count").focus();
  };
}
