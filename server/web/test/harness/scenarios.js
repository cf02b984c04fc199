/** A shop whose sites allocate in known proportions: many tiny prices, and few large pages. */
export const shop = (discounts) => `
version = 1
name = "shop"
description = "Three sites"

[runtime]
heap = "16MiB"
sample_interval = "2KiB"

[classes]
"shop.Price" = { size = "24B" }
"shop.Discount" = { size = "64B" }
"byte[]" = {}

[globals]
sink = { slots = 1 }

[[threads]]
name = "http"
run = "shop.Server.handle"
rate = 500

[functions."shop.Server.handle"]
steps = [
  { repeat = 200, steps = [{ call = "shop.Pricing.quote" }] },
  { repeat = ${discounts}, steps = [{ call = "shop.Pricing.discount" }] },
  { call = "shop.Http.respond" },
]

[functions."shop.Pricing.quote"]
steps = [{ new = "shop.Price", to = "it" }, { store = "it", to = "sink" }]

[functions."shop.Pricing.discount"]
steps = [{ new = "shop.Discount", to = "it" }, { store = "it", to = "sink" }]

[functions."shop.Http.respond"]
steps = [{ new = "byte[]", size = "16KiB", to = "it" }, { store = "it", to = "sink" }]
`;

/** Threads that allocate and contend, with `name` in every class, function and thread. */
export const namedAll = (name) => `
version = 1
name = "names"
description = "One name everywhere"
setup = "start"

[runtime]
heap = "16MiB"
sample_interval = "1KiB"

[classes]
${JSON.stringify(name)} = { size = "64B" }

[globals]
shared = { slots = 1 }
sink = { slots = 1 }

[[threads]]
name = ${JSON.stringify(name)}
count = 3
run = ${JSON.stringify(name)}
rate = 500

[functions.start]
steps = [{ new = ${JSON.stringify(name)}, to = "it" }, { store = "it", to = "shared" }]

[functions.${JSON.stringify(name)}]
steps = [
  { load = "shared", to = "guard" },
  { lock = "guard", steps = [
    { repeat = 20, steps = [
      { new = ${JSON.stringify(name)}, to = "it" },
      { store = "it", to = "sink" },
      { work = 40000 },
    ] },
  ] },
]
`;

/** This many sites, which all allocate alike. */
export function manySites(count) {
  const names = Array.from({ length: count }, (_, i) => `app.Site.number${i}`);
  const site = (name) => `
[functions."${name}"]
steps = [{ new = "app.Thing", to = "it" }, { store = "it", to = "sink" }]`;
  return `
version = 1
name = "sites"

[runtime]
heap = "8MiB"
sample_interval = "256B"

[classes]
"app.Thing" = { size = "64B" }

[globals]
sink = { slots = 1 }

[[threads]]
name = "main"
run = "app.Main.run"
rate = 500

[functions."app.Main.run"]
steps = [${names.map((name) => `{ call = "${name}" }`).join(", ")}]
${names.map(site).join("\n")}
`;
}
