// A report is a job's page, with its data inside the file.

import { setChildren, h, formatTime } from "./dom.js";
import { createJobView } from "./job-view.js";

const data = JSON.parse(document.getElementById("data").textContent);
const view = createJobView(data.job, h("span.soft", `Report of ${formatTime(data.now)}`));
setChildren(document.querySelector("main"), view.elements);
view.show(data);
view.showLandscape(data, data.landscape);
