// A JavaScript function behind a URL, and a job that calls it. Needs Node.js 26, and no packages.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const simulate = ({ a, b }) => (a - 2) ** 2 + (b + 1) ** 2 + 1;

const endpoint = createServer(async (request, response) => {
  try {
    response.end(JSON.stringify({ value: await simulate((await json(request)).x) }));
  } catch (error) {
    response.end(JSON.stringify({ error: String(error) })); // a failed evaluation, recorded with its cause
  }
});
await once(endpoint.listen(0, "127.0.0.1"), "listening");

async function callApi(path, body) {
  const response = await fetch(`${process.env.KERNELSOS_URL ?? "http://127.0.0.1:8000"}/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${process.env.KERNELSOS_API_KEY ?? "none"}` },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

let job = await callApi("jobs", {
  parameters: [
    { name: "a", low: -5, high: 5 },
    { name: "b", low: -5, high: 5 },
  ],
  objective: { url: `http://127.0.0.1:${endpoint.address().port}/` },
  budget: 20,
});
while (!["succeeded", "failed", "cancelled"].includes(job.status)) job = await callApi(`jobs/${job.id}?wait=30`);
console.log(JSON.stringify(job.result, null, 2));
endpoint.close();
