// Scores texts with ONNX Runtime alone: node local.js model.onnx TEXT...
// It needs model.json beside the model, which `fenlei export --info-json` writes.
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor } from "onnxruntime-node";

async function main(path, ...texts) {
  const info = JSON.parse(readFileSync(path.replace(/\.onnx$/, ".json"), "utf8"));
  const rules = info.cleaning.map(([pattern, mark]) => [new RegExp(pattern, "gu"), mark]);
  const session = await InferenceSession.create(path);
  for (const text of texts) {
    const cleaned = rules.reduce((rest, rule) => rest.replace(...rule), text).trim();
    // Spreading a string gives code points, where indexing it would give UTF-16 units.
    const codes = Int32Array.from([...(cleaned || "\0")], (one) => one.codePointAt(0));
    const outputs = await session.run({ code_points: new Tensor(codes, [1, codes.length]) });
    const scores = [...outputs.scores.data];
    const best = Math.max(...scores);
    console.log(JSON.stringify({ label: best ? info.labels[scores.indexOf(best)] : null, scores }));
  }
}

main(...process.argv.slice(2));
