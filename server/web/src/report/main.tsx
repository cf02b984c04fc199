// The charts of `heapgauge report --html`. It fills each `div.charts` from the JSON inside it.
import "uplot/dist/uPlot.min.css";
import "../styles/colours.css";
import "../styles/facts.css";
import "../styles/charts.css";
import "../styles/report.css";

import { render } from "preact";
import { Flames, type FlameAnswers } from "./flames";
import { Timeline, type SeriesAnswers } from "./timeline";

interface Charts {
  flames?: FlameAnswers;
  series?: SeriesAnswers;
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function start(): void {
  const holders = [
    ...document.querySelectorAll('div.charts > script[type="application/json"]'),
  ].map((script) => ({
    charts: JSON.parse(script.textContent) as Charts,
    holder: script.parentElement!.appendChild(document.createElement("div")),
  }));
  // Charts read their colours as they are drawn, so a change of theme draws them again.
  const draw = () => {
    document.documentElement.dataset.theme = systemDark.matches ? "dark" : "light";
    for (const { charts, holder } of holders) {
      render(
        <>
          <Flames answers={charts.flames ?? {}} />
          <Timeline answers={charts.series ?? {}} />
        </>,
        holder,
      );
    }
  };
  systemDark.addEventListener("change", draw);
  draw();
}

if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
else start();
