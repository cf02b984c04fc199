import { useLayoutEffect, useRef } from "preact/hooks";
import { useSeries } from "../api/query";
import type { Counter } from "../api/types";
import { counterRates, levels, stepsOf, type Trace } from "../charts/steps";
import { TimeChart } from "../charts/time-chart";
import { COLOURS } from "../charts/traces";
import { bytes, known, named, perSecond } from "../format/units";
import { Labels } from "../parts/health";
import { Link } from "../parts/link";
import { Answered } from "../parts/panel";
import { MoreRows, rowLimit, Table } from "../parts/table";
import { counterStep } from "../state/range";
import { useScope } from "../state/scope";
import { param } from "../state/url";

/** Every gauge and counter. A name opens its chart. */
export function Readings({ counters }: { counters: Counter[] }) {
  const gauge = (field: "last" | "min" | "max") => (row: Counter) =>
    row.kind === "gauge" && known(row[field], named(row.name).unit);
  const charted = counters.find(({ name }) => name === param("chart"));
  const moved = counters
    .filter(({ increase }) => increase !== 0)
    .toSorted((a, b) => b.kind.localeCompare(a.kind));
  const rows = moved.slice(0, rowLimit("counter_rows", 100));
  return (
    <>
      {charted && <Chart {...charted} />}
      <Table
        rows={rows}
        columns={[
          {
            title: "Name",
            kind: "name",
            cell: ({ name, attributes }) => (
              <span class="reading">
                <Link to={{ chart: name === charted?.name ? undefined : name }}>{name}</Link>{" "}
                <Labels labels={attributes} />
              </span>
            ),
          },
          { title: "Last", cell: gauge("last") },
          { title: "Least", cell: gauge("min") },
          { title: "Most", cell: gauge("max") },
          {
            title: "Increase",
            cell: (row) => row.kind === "counter" && known(row.increase, named(row.name).unit),
          },
          {
            title: "Rate",
            cell: (row) =>
              row.kind === "counter" && known(row.per_second, perSecond(named(row.name).unit)),
          },
        ]}
      />
      <MoreRows name="counter_rows" shown={rows.length} omitted={moved.length - rows.length} />
    </>
  );
}

function Chart({ name, kind }: Counter) {
  const [isCounter, { step }] = [kind === "counter", useScope()];
  const { unit } = named(name);
  const holder = useRef<HTMLDivElement>(null);
  // The row that was clicked can be a screen further down.
  useLayoutEffect(() => void holder.current?.scrollIntoView({ block: "center" }), [name]);
  return (
    <div ref={holder}>
      <Answered
        query={useSeries([name], {
          limit: COLOURS.length,
          step: isCounter ? counterStep(step) : step,
        })}
      >
        {(answers) => {
          const { series, omitted_series } = answers[0]!;
          const traces = series.map(({ attributes, points }, i): Trace => {
            const label = [name, ...Object.values(attributes)].join(" ");
            const values = (isCounter ? counterRates : levels)(points);
            return { label, colour: COLOURS[i]!, shape: isCounter ? "steps" : "line", values };
          });
          return (
            <>
              <TimeChart
                label={name}
                steps={stepsOf(answers)}
                traces={traces}
                unit={isCounter ? perSecond(unit) : unit}
                binary={unit === bytes}
                idle="Zero, or not read, in this range"
              />
              {omitted_series > 0 && <p class="footnote">The first {traces.length} by name.</p>}
            </>
          );
        }}
      </Answered>
    </div>
  );
}
