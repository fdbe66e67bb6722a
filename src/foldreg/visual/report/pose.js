// The card that gives a pose: its matrix, and how it differs from its rivals.

function showPose(title, note, matrix = "") {
  byId("pose-title").textContent = title;
  byId("pose-note").textContent = note;
  byId("matrix").textContent = matrix;
  byId("matrix").hidden = byId("copy").hidden = !matrix;
  byId("copy").textContent = "Copy the matrix";
}

/** A row for each pose. Returns a function that marks the row of the one being shown. */
function listRivals(placings, choose) {
  const buttons = placings.map((placing) => {
    const button = html("button", {}, placing.label);
    button.onclick = () => choose(placing);
    return button;
  });
  const cells = (tag, texts) => texts.map((text) => html(tag, { class: "number" }, text));
  const rows = placings.map(({ figures }, rank) =>
    html("tr", {}, html("td", {}, buttons[rank]), ...cells("td", Object.values(figures))));
  const heading = html("tr", {}, html("th", {}, "Pose"), ...cells("th", Object.keys(placings[0].figures)));
  byId("rivals").append(html("table", {}, html("thead", {}, heading), html("tbody", {}, ...rows)));
  byId("rivals").hidden = false;
  return (shown) => buttons.forEach((button, rank) => button.setAttribute("aria-pressed", placings[rank] === shown));
}

const selectMatrix = () => getSelection().selectAllChildren(byId("matrix"));

byId("matrix").onfocus = () => setTimeout(selectMatrix); // Firefox clears the selection just after the event.
byId("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(byId("matrix").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    selectMatrix(); // A page served without HTTPS, or in a frame, may not write to the clipboard.
    byId("copy").textContent = "Now press Ctrl+C";
  }
};

