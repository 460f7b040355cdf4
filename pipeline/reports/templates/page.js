const PLOT_OPTIONS = { displayModeBar: false, responsive: true, showTips: false, typesetMath: false };

/** The part of a plot that lies between its axes, and the seconds at its two ends. */
function timeArea(canvas) {
  const [first, last] = canvas.layout.xaxis.range;
  return { box: canvas.querySelector(".nsewdrag").getBoundingClientRect(), first, last };
}

function movePlayhead(plot, seconds) {
  const { box, first, last } = timeArea(plot.querySelector(".canvas"));
  const origin = plot.getBoundingClientRect();
  const playhead = plot.querySelector(".playhead");
  playhead.hidden = seconds < first || seconds > last;
  playhead.style.left = `${box.left - origin.left + (box.width * (seconds - first)) / (last - first)}px`;
  playhead.style.top = `${box.top - origin.top}px`;
  playhead.style.height = `${box.height}px`;
}

/** Let a player's plot and rows seek its video, and make them and the running count follow it. */
function connect(player) {
  const video = player.querySelector("video");
  const plot = player.querySelector(".plot");
  const canvas = plot.querySelector(".canvas");
  const buttons = player.querySelectorAll("button[data-start]");
  const tally = player.querySelector("output");
  const repetitions = tally && JSON.parse(tally.dataset.times);

  function follow() {
    const now = video.currentTime;
    const reached = (time) => time <= now + 0.001; // A browser rounds the time that it seeks to.
    movePlayhead(plot, now);
    if (tally) tally.value = repetitions.filter(reached).length;
    for (const button of buttons) {
      button.closest("tr").classList.toggle("playing", reached(button.dataset.start) && now < button.dataset.end);
    }
  }

  function followEachFrame() {
    follow();
    if (!video.paused) requestAnimationFrame(followEachFrame);
  }

  canvas.addEventListener("click", (event) => {
    const { box, first, last } = timeArea(canvas);
    const share = (event.clientX - box.left) / box.width;
    if (share >= 0 && share <= 1) video.currentTime = first + share * (last - first);
  });
  for (const button of buttons) {
    button.closest("tr").addEventListener("click", () => (video.currentTime = button.dataset.start));
  }
  video.addEventListener("play", followEachFrame);
  video.addEventListener("seeking", follow);
  video.addEventListener("timeupdate", follow);
  canvas.on("plotly_afterplot", follow);
  follow();
}

for (const plot of document.querySelectorAll(".plot")) {
  const { data, layout } = JSON.parse(plot.querySelector("script").textContent);
  await Plotly.newPlot(plot.querySelector(".canvas"), data, layout, PLOT_OPTIONS);
  const player = plot.closest(".player");
  if (player?.querySelector("video")) connect(player);
  await new Promise((resume) => setTimeout(resume)); // The first videos can be used while the rest are drawn.
}
document.body.classList.add("ready");
