// Line icons on a grid of 16 by 16.

import { svg } from "./dom.js";

const PATHS = {
  play: "M4.5 3v10l8.5-5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  history: "M2.5 8a5.5 5.5 0 1 0 1.7-4L2.5 5.5M2.5 2.5v3h3M8 5v3l2 1.5",
  bell: "M4 11V7a4 4 0 0 1 8 0v4l1 1.5H3zM7 14.5h2",
  link: "M6.5 9.5l3-3M7 4.5l1-1a3 3 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3 3 0 0 1 3.5 8l1-1",
  copy: "M6 6h7.5v7.5H6zM3.5 10h-1V2.5H10v1",
  check: "M3 8.5l3.5 3.5L13 4.5",
  cross: "M4 4l8 8M12 4l-8 8",
  more: "M6 4l4 4-4 4",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5h5M8 8h6M8 11h5",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
