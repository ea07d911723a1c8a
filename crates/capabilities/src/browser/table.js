// Runs in the page: its table number `index` as Markdown, or undefined.
index => {
  const table = document.querySelectorAll("table")[index];
  if (!table) return undefined;
  const grid = [];
  [...table.rows].slice(0, 2000).forEach((row, top) => {
    let left = 0;
    for (const cell of row.cells) {
      while (grid[top]?.[left] !== undefined) left++;
      const text = cell.innerText.replace(/\s+/g, " ").trim().replaceAll("|", "\\|");
      // A cell that spans several is repeated in each, so that every row stands alone.
      for (let y = top; y < Math.min(top + Math.max(cell.rowSpan, 1), table.rows.length); y++)
        for (let x = left; x < left + Math.min(cell.colSpan, 100); x++) (grid[y] ??= [])[x] = text;
    }
  });
  const rows = grid.filter(Boolean);
  const width = Math.max(0, ...rows.map(row => row.length));
  const line = cells => "| " + Array.from({ length: width }, (_, x) => cells[x] ?? "").join(" | ") + " |";
  return rows.flatMap((row, y) => (y ? [line(row)] : [line(row), line(Array(width).fill("---"))])).join("\n");
}
