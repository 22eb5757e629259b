// A click on a heading sorts its table. Figures go from the largest, text from A, and blanks stay last.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const isFigure = heading.classList.contains("figure");
    const before = heading.getAttribute("aria-sort");
    const rising = before ? before === "descending" : !isFigure;
    const key = (row) => {
      const text = row.cells[heading.cellIndex].textContent;
      return isFigure ? parseFloat(text) : text;
    };
    const order = (a, b) => (isFigure ? a - b : a.localeCompare(b, "en", { numeric: true }));
    const rows = [...table.tBodies[0].rows].map((row) => [key(row), row]);
    rows.sort(([a], [b]) => Number.isNaN(a) - Number.isNaN(b) || (rising ? order(a, b) : order(b, a)));
    for (const [, row] of rows) table.tBodies[0].append(row);
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  });
}
