// Sorting, filtering and folding. The URL's query string holds the state, so Back and a shared link restore it.

const filterInput = document.getElementById("filter");
const familySelect = document.getElementById("family");
const defaultRowGroups = new Map([...document.querySelectorAll("table.board")].map((table) => [table, [...table.tBodies]]));

// Return a predicate over objects with the fields name, method, families and role.
function buildRowFilter() {
  const state = new URLSearchParams(location.search);
  const terms = (state.get("q") ?? "").toLowerCase().split(/[\s,;]+/).filter(Boolean);
  const family = state.get("family");
  const expandedMethods = state.getAll("open");
  return (row) => {
    const families = row.families.split(" ");
    if (family && !families.includes(family)) return false;
    const matchesName = (term) => row.name.toLowerCase().includes(term);
    const matchesFamily = (term) => term.length > 2 && families.some((name) => name.startsWith(term.replace(/s$/, "")));
    if (row.role === "variant" && !expandedMethods.includes(row.method)) {
      return terms.some((term) => matchesName(term) && !row.method.toLowerCase().includes(term));
    }
    return terms.length === 0 || terms.some((term) => matchesName(term) || matchesFamily(term));
  };
}

function sortTable(table, key, order) {
  const rowGroups = [...defaultRowGroups.get(table)];
  for (const button of table.querySelectorAll("[data-sort]")) {
    const heading = button.closest("th");
    heading.ariaSort = button.dataset.sort === key ? order : null;
    if (!heading.ariaSort) continue;
    const getValue = (rowGroup) => rowGroup.rows[0].cells[heading.cellIndex].dataset.value;
    const compareValues = key === "method" ? (a, b) => a.localeCompare(b) : (a, b) => a - b;
    const sign = order === "ascending" ? 1 : -1;
    // Rows without a value go last in both orders.
    rowGroups.sort((a, b) => !getValue(a) - !getValue(b) || sign * compareValues(getValue(a), getValue(b)));
  }
  // Moving an element would take the keyboard focus from it.
  if (rowGroups.some((rowGroup, index) => rowGroup !== table.tBodies[index])) table.append(...rowGroups);
}

function applyState() {
  const state = new URLSearchParams(location.search);
  if (document.activeElement !== filterInput) filterInput.value = state.get("q") ?? "";
  familySelect.value = state.get("family") ?? "";
  const order = state.get("order") === "ascending" ? "ascending" : "descending";
  for (const table of defaultRowGroups.keys()) sortTable(table, state.get("sort"), order);

  const isVisible = buildRowFilter();
  for (const element of document.querySelectorAll("[data-role]")) element.hidden = !isVisible(element.dataset);
  for (const button of document.querySelectorAll(".toggle")) {
    button.ariaExpanded = state.getAll("open").includes(button.closest("tr").dataset.method);
  }
  const countMethods = (selector) => new Set([...document.querySelectorAll(selector)].map((row) => row.dataset.method)).size;
  const matchText = `${countMethods(".board [data-role]:not([hidden])")} of ${countMethods(".board [data-role]")} methods`;
  document.getElementById("match-count").textContent = state.get("q") || state.get("family") ? matchText : "";
  dispatchEvent(new Event("statechange"));
}

function updateState(changes) {
  const url = new URL(location);
  for (const [key, values] of Object.entries(changes)) {
    url.searchParams.delete(key);
    for (const value of [values].flat().filter(Boolean)) url.searchParams.append(key, value);
  }
  history.replaceState(null, "", url);
  applyState();
}

function toggleSort(button) {
  const reversedOrder = { ascending: "descending", descending: "ascending" }[button.closest("th").ariaSort];
  updateState({ sort: button.dataset.sort, order: reversedOrder ?? button.dataset.firstOrder });
}

function toggleVariants(button) {
  const expandedMethods = new Set(new URLSearchParams(location.search).getAll("open"));
  const method = button.closest("tr").dataset.method;
  if (!expandedMethods.delete(method)) expandedMethods.add(method);
  updateState({ open: [...expandedMethods] });
}

// Browsers scroll a focused element into the scrolling region, but not out from under its pinned row and column.
function revealFocusedElement({ target }) {
  const region = target.closest(".scroll");
  const cell = target.closest("th, td");
  if (!region || !cell || !target.matches(":focus-visible")) return;
  const pinnedCorner = region.querySelector("thead .method").getBoundingClientRect();
  const bounds = cell.getBoundingClientRect();
  if (cell.cellIndex > 0) region.scrollLeft -= Math.max(0, pinnedCorner.right - bounds.left);
  if (!cell.closest("thead")) region.scrollTop -= Math.max(0, pinnedCorner.bottom - bounds.top);
}

if (filterInput) {
  for (const button of document.querySelectorAll("[data-sort]")) button.addEventListener("click", () => toggleSort(button));
  for (const button of document.querySelectorAll(".toggle")) button.addEventListener("click", () => toggleVariants(button));
  filterInput.addEventListener("input", () => updateState({ q: filterInput.value }));
  familySelect.addEventListener("change", () => updateState({ family: familySelect.value }));
  document.addEventListener("focusin", revealFocusedElement);
  addEventListener("popstate", applyState);
  applyState();
}
