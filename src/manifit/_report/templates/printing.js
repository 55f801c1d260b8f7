// Printing. No animation frame comes while a page prints, so the map is drawn just before.

const PRINT_DENSITY = 3; // This gives about 300 dots an inch.

function followPrinting(scatter) {
  function setPrinting(isPrinting) {
    document.body.classList.toggle("printing", isPrinting);
    scatter.leastDensity = isPrinting ? PRINT_DENSITY : 0;
    scatter.draw();
  }
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
}
