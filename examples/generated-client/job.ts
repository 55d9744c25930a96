// A job by ask and tell, through a client generated from openapi/openapi.json.
// The compiler checks every path, field and reply against that file. With Node.js 26, run: npm ci && npm start
import createClient from "openapi-fetch";
import type { paths } from "./build/api.js";

const api = createClient<paths>({
  baseUrl: process.env.KERNELSOS_URL ?? "http://127.0.0.1:8000",
  headers: { Authorization: `Bearer ${process.env.KERNELSOS_API_KEY ?? "none"}` },
});

function getData<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const parameters = ["a", "b"].map((name) => ({ name, low: -5, high: 5 }));
const path = { job_id: getData(await api.POST("/v1/jobs", { body: { parameters, budget: 20 } })).id };

while (true) {
  const [point] = getData(await api.POST("/v1/jobs/{job_id}/ask", { params: { path }, body: { count: 1 } })).items;
  if (!point) break;
  const value = (Number(point.x.a) - 2) ** 2 + (Number(point.x.b) + 1) ** 2 + 1;
  const params = { path: { ...path, evaluation_id: point.id } };
  getData(await api.POST("/v1/jobs/{job_id}/evaluations/{evaluation_id}", { params, body: { value } }));
}

const job = getData(await api.GET("/v1/jobs/{job_id}", { params: { path, query: { wait: 30 } } }));
console.log(JSON.stringify(job.result, null, 2));
