import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/panels.css";
import "./styles/tables.css";
import "./styles/charts.css";

import { render } from "preact";
import { App } from "./shell/app";

render(<App />, document.body);
