// The API's types come from docs/openapi.json; make lint writes api.d.ts from it.
import type { components, operations } from "./api.d.ts";

declare global {
  type Api = components["schemas"];
  type Operation = keyof operations;
  type Reply<O extends Operation> = operations[O]["responses"] extends { 200: { content: { "application/json": infer T } } } ? T : never;
  type Sent<O extends Operation> = operations[O] extends { requestBody: { content: { "application/json": infer T } } } ? T : never;
  type Query<O extends Operation> = NonNullable<operations[O]["parameters"]["query"]>;
  /** What can be drawn. Text is always drawn as text. */
  type Child = Node | string | number | false | null | undefined | Child[];
  type Page = { title: string; body: Child };
}
