// For many scans: the graph, the table of scans, and the links of the scan that is picked.

const MOST_LINK_ROWS = 200;
const [RESIDUAL, PLACE] = [4, 6]; // columns of the table of scans

class ScanGraph {
  /** `pick` is called with a scan's index when the user chooses one. */
  constructor({ graph, names, placings }, scene, pick) {
    Object.assign(this, { graph, names });
    this.links = graph.links.map(([source, target, confidence, overlap, reason, residual, checked]) => (
      { source, target, confidence, overlap, residual, checked, reason: graph.linkReasons[reason] }
    ));
    this.groupOf = new Map(placings.flatMap((placing) => placing.scans.map((scan) => [scan, placing])));
    byId("many").hidden = false;
    this.drawGraph(pick);
    this.listScans(scene, pick);
  }

  lines(links) {
    return links.map(({ source, target }) => `M${this.graph.nodes[source]}L${this.graph.nodes[target]}`).join("");
  }

  drawGraph(pick) {
    const { boxes, nodes } = this.graph;
    const [width, height] = [0, 1].map((axis) => Math.max(...boxes.map(({ box }) => box[axis] + box[axis + 2])));
    const lettering = Math.min(Math.max(0.4, width / 45, height / 40), 1);
    const frames = boxes.flatMap(({ label, box: [x, y, width, height] }) => [
      svg("rect", { x, y, width, height, rx: 0.15 }),
      svg("text", { x: x + 0.3, y: y + 0.2 + 0.8 * lettering, "font-size": lettering }, label),
    ]);
    this.marks = nodes.map(([x, y], scan) => {
      const mark = svg(
        "g",
        { transform: `translate(${x} ${y})`, class: this.groupOf.has(scan) ? "" : "alone" },
        svg("title", {}, this.names[scan]),
        svg("circle", { r: 0.38, fill: cssColour(scanColour(scan)) }),
        svg("text", { "font-size": scan < 99 ? 0.38 : 0.3 }, scan + 1),
      );
      mark.onclick = () => pick(scan);
      return mark;
    });
    const paths = (extra) => ["kept", "dropped"].map((state) => svg("path", { class: `${state} ${extra}` }));
    [this.allPaths, this.pickedPaths] = [paths(""), paths("picked")];
    this.trace(this.allPaths, this.links);
    const spare = Math.max(0, 14 - width) / 2; // A few scans are not to be drawn huge.
    byId("graph").setAttribute("viewBox", `${-spare} 0 ${width + 2 * spare} ${height}`);
    byId("graph").classList.toggle("crowded", this.links.length > 300);
    byId("graph").append(...frames, ...this.allPaths, ...this.pickedPaths, ...this.marks);
  }

  trace([kept, dropped], links) {
    kept.setAttribute("d", this.lines(links.filter((link) => !link.reason)));
    dropped.setAttribute("d", this.lines(links.filter((link) => link.reason)));
  }

  listScans(scene, pick) {
    const tallies = this.names.map(() => [0, 0]);
    for (const { source, target, reason } of this.links) {
      for (const scan of [source, target]) tallies[scan][reason ? 1 : 0]++;
    }
    this.buttons = this.names.map((name, scan) => {
      const button = html("button", {}, swatch(scan), name);
      button.onclick = () => pick(scan);
      return button;
    });
    const rows = this.buttons.map((button, scan) => {
      const [kept, dropped] = tallies[scan];
      const gaps = gapsOf(scene, 0, [scan]);
      const [group, quality] = [this.groupOf.get(scan), this.graph.quality[scan]];
      const half = gaps.values.length ? gaps.within(0.5) : undefined;
      const remark = quality?.doubt || (quality?.checked === false ? "No second link checks it." : "");
      const place = group ? [group.label, remark].filter(Boolean).join(". ") : `Left out. ${this.graph.reasons[scan]}`;
      const trouble = 4 * !group + 2 * Boolean(this.graph.reasons[scan] || quality?.doubt) + Boolean(remark);
      const figures = [half, quality?.residual, quality?.uncertainty];
      const row = html(
        "tr",
        {},
        html("td", { class: "number" }, scan + 1),
        html("td", {}, button),
        html("td", { class: "number" }, `${kept} of ${kept + dropped}`),
        ...figures.map((value) => html("td", { class: "number" }, value === undefined ? "none" : formatNumber(value))),
        html("td", { class: trouble > 1 ? "problem" : "" }, place),
      );
      // For each column, a number that is least for the row that comes first.
      return { row, keys: [scan, this.names[scan], kept, ...figures.map((value) => -(value ?? Number.MAX_VALUE)), -trouble] };
    });
    this.makeSortable(rows);
  }

  makeSortable(rows) {
    const headings = [...byId("scans").querySelectorAll("th")];
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b);
    let [sorted, sign] = [null, 1];
    const sortBy = (column) => {
      [sorted, sign] = [column, column === sorted ? -sign : 1];
      rows.sort((a, b) => sign * compare(a.keys[column], b.keys[column]));
      byId("scans").querySelector("tbody").replaceChildren(...rows.map(({ row }) => row));
      headings.forEach((heading) => heading.removeAttribute("aria-sort"));
      headings[column].setAttribute("aria-sort", sign > 0 === column < RESIDUAL - 1 ? "ascending" : "descending");
    };
    headings.forEach((heading, column) => {
      const button = html("button", {}, heading.textContent.trim());
      button.onclick = () => sortBy(column);
      heading.replaceChildren(button);
    });
    [RESIDUAL, PLACE].forEach(sortBy);
  }

  /** Pick out a scan, with its pose and links; or given null, list the links that were dropped. */
  show(picked) {
    const own = this.links.filter(({ source, target }) => source === picked || target === picked);
    this.trace(this.pickedPaths, own);
    byId("graph").classList.toggle("picking", picked !== null);
    this.marks.forEach((mark, scan) => mark.classList.toggle("picked", scan === picked));
    this.buttons.forEach((button, scan) => button.setAttribute("aria-pressed", scan === picked));

    const listed = picked === null ? this.links.filter((link) => link.reason) : own;
    const rows = listed.slice(0, MOST_LINK_ROWS).map(({ source, target, confidence, overlap, reason, residual, checked }) => html(
      "tr",
      {},
      html("td", {}, [source, target].filter((scan) => scan !== picked).map((scan) => this.names[scan]).join(" – ")),
      html("td", { class: "number" }, confidence === null ? "implied" : `${confidence}%`),
      html("td", { class: "number" }, `${overlap}%`),
      html("td", { class: "number" }, residual === null ? "" : formatNumber(residual)),
      html("td", { class: reason ? "problem" : "" }, reason ? `Dropped. ${reason}` : checked === false ? "Unchecked" : "Kept"),
    ));
    byId("links").querySelector("tbody").replaceChildren(...rows);
    byId("links").hidden = !rows.length;
    if (picked === null) {
      const count = listed.length > rows.length ? `These are ${rows.length} of ${listed.length}. ` : "";
      showPose("Dropped links", `${listed.length ? count : "None. "}Choose a scan to see its pose and all its links.`);
    } else {
      const frame = this.names[this.groupOf.get(picked)?.scans[0]];
      const use = frame ? `This matrix takes it into the frame of ${frame}.` : "";
      const implied = own.some((link) => link.confidence === null) ? "Implied links follow from the others." : "";
      showPose(this.names[picked], `${this.graph.reasons[picked]} ${use} ${implied}`, this.graph.matrices[picked]);
    }
  }
}

