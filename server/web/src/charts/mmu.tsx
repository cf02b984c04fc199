import type { MmuRow } from "../api/types";
import { exactTime } from "../format/time";
import { duration, percent } from "../format/units";
import { Facts } from "../parts/text";
import { around, rangeParams } from "../state/range";
import { colour } from "./colour";
import { go, zone } from "../state/url";
import { axis, Plot } from "./plot";

/** Minimum mutator utilisation. The x axis is log10 of the window's nanoseconds. */
export function MmuCurve({ rows }: { rows: MmuRow[] }) {
  const xs = rows.map((row) => Math.log10(row.window_ns));
  const nearest = (x: number) => {
    const distances = xs.map((other) => Math.abs(other - x));
    return rows[distances.indexOf(Math.min(...distances))]!;
  };
  const explain = (x: number) => {
    const row = nearest(x);
    return (
      <>
        <h3>The worst {duration(row.window_ns)}</h3>
        <Facts
          facts={[
            ["Left to the application", percent(row.utilisation)],
            ["Began", exactTime(Date.parse(row.start), zone())],
            ["Service", row.service],
            ["Instance", row.instance],
          ]}
        />
      </>
    );
  };
  const open = (x: number) => {
    const { service, instance, start, window_ns } = nearest(x);
    go({ view: "timeline", service, instance, ...rangeParams(around(start, window_ns)) });
  };
  const stroke = colour("blue");
  return (
    <Plot
      label="Minimum mutator utilisation by length of window"
      height={200}
      data={[xs, rows.map((row) => row.utilisation)]}
      options={{
        padding: [10, 20, 0, 0],
        scales: { x: { time: false }, y: { range: [0, 1] } },
        cursor: { y: false, drag: { x: false } },
        axes: [
          axis({
            size: 24,
            incrs: [1, 2, 3],
            values: (_plot, xs) => xs.map((x) => duration(10 ** x)),
          }),
          axis({ size: 46, incrs: [0.25], values: (_plot, shares) => shares.map(percent) }),
        ],
        series: [
          {},
          { stroke, fill: `${stroke}22`, width: 1.5, points: { size: 5, fill: stroke } },
        ],
      }}
      explain={explain}
      onPick={open}
      stops={xs}
    />
  );
}
