import "uplot/dist/uPlot.min.css";
import "./styles/colours.css";
import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/facts.css";
import "./styles/shell.css";
import "./styles/panels.css";
import "./styles/notices.css";
import "./styles/findings.css";
import "./styles/tables.css";
import "./styles/charts.css";

import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.body);
