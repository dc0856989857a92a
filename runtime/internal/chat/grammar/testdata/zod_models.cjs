// Writes schemas/zod*.json. Last run with zod 4.6.7, zod3@npm:zod@3.25.76 and zod-to-json-schema 3.25.2.
const fs = require("fs");
const { z } = require("zod");
const { z: z3 } = require("zod3");
const { zodToJsonSchema } = require("zod-to-json-schema");

const write = (name, schema) => fs.writeFileSync(`${__dirname}/${name}.json`, JSON.stringify(schema) + "\n");

write("schemas/zod-order", z.toJSONSchema(z.object({
  id: z.uuid(),
  placed: z.iso.datetime(),
  status: z.enum(["new", "paid", "sent"]),
  lines: z.array(z.object({ sku: z.string().regex(/^[A-Z]{3}-\d+$/).max(9), count: z.int().positive(), price: z.number().min(0) })).min(1).max(3),
  note: z.string().max(20).nullable(),
})));
write("schemas/zod-action", z.toJSONSchema(z.discriminatedUnion("type", [
  z.object({ type: z.literal("click"), at: z.tuple([z.int(), z.int()]) }),
  z.object({ type: z.literal("type"), text: z.string().startsWith("> ").max(12) }),
  z.object({ type: z.literal("wait"), until: z.iso.date().optional() }),
])));
const category = z.object({ name: z.string().max(6), get parts() { return z.array(category).max(2); } });
write("schemas/zod-category", z.toJSONSchema(category));

const place = z3.object({ lat: z3.number().min(-90).max(90), lon: z3.number().gt(-180).max(180) });
write("schemas/zod3-trip", zodToJsonSchema(z3.object({
  from: place,
  to: place,
  contact: z3.string().email().optional(),
  seat: z3.tuple([z3.number().int().min(1).max(60), z3.enum(["A", "B"])]),
  tags: z3.record(z3.union([z3.string(), z3.boolean()])),
})));

write("schemas/zod-email", z.toJSONSchema(z.email()));
