// The package ships no types. These are the parts in use.
declare module "d3-flame-graph" {
  interface Chart<Datum> {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(rootOnTop: boolean): this;

    setColorMapper(colour: (node: { data: Datum }) => string): this;
    setLabelHandler(title: (node: { data: Datum }) => string): this;
  }
  export default function flamegraph<Datum>(): Chart<Datum>;
}
