// A browser lays a page out for paper without letting a canvas redraw. So the page takes on its paper style just
// before, at the paper's width, and everything is drawn again there.

const paperStyle = document.getElementById("paper");
const paperDrawings = [];
let scrollBeforePrint = 0;

const onPaper = () => paperStyle.media === "all";

/** Have `draw` called whenever the page changes to its paper style or back. */
function drawOnPaper(draw) {
  paperDrawings.push(draw);
}

addEventListener("beforeprint", () => {
  if (!onPaper()) scrollBeforePrint = scrollY;
  paperStyle.media = "all";
  for (const draw of paperDrawings) draw();
});

addEventListener("afterprint", () => {
  paperStyle.media = "print";
  for (const draw of paperDrawings) draw();
  scrollTo(0, scrollBeforePrint);
});
