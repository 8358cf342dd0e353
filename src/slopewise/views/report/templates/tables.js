/** Sort rows by a column: names by the alphabet, and numbers with any gaps last. */
function sortRows(body, column, sign) {
  const collator = new Intl.Collator("en", { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const text = row.cells[column].textContent;
    return { row, text, number: parseFloat(text.replace(/^<\s*/, "")) };
  });
  const byName = (a, b) => sign * collator.compare(a.text, b.text);
  const byNumber = (a, b) => Number.isNaN(a.number) - Number.isNaN(b.number) || sign * (a.number - b.number) || 0;
  body.replaceChildren(...keyed.sort(column ? byNumber : byName).map(({ row }) => row));
}

/** Let the reader sort a table by its headings, and filter it by name. */
function startTable(holder) {
  const [body, filter, count] = ["tbody", "input", "output"].map((tag) => holder.querySelector(tag));
  const headings = [...holder.querySelectorAll("thead th")];
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const isRising = heading.getAttribute("aria-sort") !== "ascending";
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", isRising ? "ascending" : "descending");
      sortRows(body, column, isRising ? 1 : -1);
    }),
  );
  filter.addEventListener("input", () => {
    const [wanted, rows] = [filter.value.trim().toLowerCase(), [...body.rows]];
    for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    count.value = wanted ? `${grouped(rows.filter((row) => !row.hidden).length)} of ${grouped(rows.length)}` : "";
  });
}
