// The selection, and the panel that describes it.
//
// A choice has its `rows`, which are null if nothing is selected. It may also have a `heading`,
// the `picked` row, the `query` that found it with `remarks` on that, `lines` to show in place of
// its traits, the list's `leading` columns and its `order`, and the `earlier` choice to go back to.

const shareOfRows = (rows) => `${whole(rows.length)} of ${counted(rowCount, "row")}`;

function rowAndNeighbors(row) {
  const company = neighborCount ? `, and its ${neighborCount} nearest in the data` : "";
  const heading = `Row ${rowNumbers[row]}${company}`;
  return { rows: [row, ...neighborsOf(row)], heading, picked: row };
}

function newRowsChoice() {
  const heading = `${counted(newRows.length, "new row")}, of ${whole(rowCount)} on the map`;
  const leading = [...columns.filter(({ isAdded, values }) => isAdded && values), ...clusterLevels];
  return { rows: newRows, heading, leading };
}

class RowSelection {
  constructor(scatter) {
    this.scatter = scatter;
    this.choice = { rows: null };
  }

  // This is the one row that is shown whole, or null.
  get picked() {
    const { rows, picked } = this.choice;
    return picked ?? (rows?.length === 1 ? rows[0] : null);
  }

  show(choice) {
    const { rows, query = "", remarks = [] } = choice;
    const { scatter } = this;
    this.choice = choice;
    if (byId("search").value !== query) byId("search").value = query;
    showSearchRemark(remarks.join(" "));
    byId("selection").hidden = !rows;
    this.describeRows(rows ?? []);
    this.describePicked();
    this.list(rows ?? []);
    pointAt(scatter, null);
    if (this.picked !== null && !scatter.isInView(this.picked)) {
      scatter.bringIntoView([this.picked]);
    }
    scatter.selection = rows;
    scatter.recolor();
  }

  clear() {
    this.show({ rows: null });
  }

  // The panel may be below the map or scrolled away, so what it says of a choice that was made on
  // the map is brought into sight. Where that does not all fit, the last scroll keeps its start.
  showInSight(choice) {
    this.show(choice);
    for (const id of ["traits", "reasons", "count"]) byId(id).scrollIntoView({ block: "nearest" });
  }

  pick(row) {
    this.showInSight(rowAndNeighbors(row));
  }

  // Reading one of the listed rows must not lose the list, so there is a way back.
  pickListed(row) {
    this.showInSight({ ...rowAndNeighbors(row), earlier: this.choice.earlier ?? this.choice });
    byId("count").focus();
  }

  goBack() {
    this.show(this.choice.earlier);
    byId("count").focus();
  }

  selectCluster(cluster) {
    const { rows, parent } = cluster;
    const lines = [...cluster.lines];
    if (newRows.length) lines.unshift(`It has ${counted(rows.filter(isNew).length, "new row")}.`);
    if (parent) lines.push(`It is part of cluster ${fullName(parent)}.`);
    const heading = `Cluster ${fullName(cluster)} (${shareOfRows(rows)})`;
    this.showInSight({ rows, lines, heading });
  }

  describeRows(rows) {
    const { heading, lines, picked, earlier } = this.choice;
    const isGroup = picked === undefined && rows.length > 0;
    byId("count").textContent = heading ?? shareOfRows(rows);
    byId("error-rate").textContent = heldOut && isGroup ? errorSentence(rows) : "";
    const given = lines?.map((line) => element("li", "", line));
    byId("traits").replaceChildren(...(given ?? (isGroup ? traitItems(rows) : [])));
    byId("back").hidden = !earlier;
    byId("download").hidden = !rows.length;
  }

  describePicked() {
    const row = this.picked;
    byId("reasons").replaceChildren(...(reasons && row !== null ? reasonElements(row) : []));
    byId("whole").replaceChildren(...(row === null ? [] : describedCells(row, columns)));
  }

  list(rows) {
    const actions = {
      pointed: (row) => pointAt(this.scatter, row),
      picked: (row) => this.pickListed(row),
    };
    byId("rows").replaceChildren(...(rows.length ? [tableOf(this.choice, actions)] : []));
    byId("unlisted").textContent = rows.length > 1 ? listingRemark(rows) : "";
  }
}
