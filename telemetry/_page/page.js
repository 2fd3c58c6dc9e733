// The trace page: one view, whose open turn is in the address so that Back and Forward reach it.

const { title, turns } = JSON.parse(document.getElementById("data").textContent);
const view = new TraceView(document.getElementById("view"), {
  opened: (turn) => (location.hash = `turn=${turns.indexOf(turn) + 1}`),
});

function followAddress() {
  const named = turns[Number(/^#turn=(\d+)$/.exec(location.hash)?.[1]) - 1];
  const turn = named ?? turns.find((each) => each.turn != null) ?? turns[0];
  if (turn) view.openTurn(turn);
}

document.title = `${title} · Weir trace`;
document.getElementById("title").append(el("span", {}, title));
view.show(turns);
followAddress();
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target === document.body) {
    event.preventDefault();
    view.focusSearch();
  }
});
