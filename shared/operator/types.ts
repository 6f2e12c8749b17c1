export interface OperatorRequest {
  method: string;
  /** The path after `/api/operator/`. */
  path: string;
  query: URLSearchParams;
}

export interface OperatorResponse {
  status: number;
  headers: Record<string, string>;
  body: string;
}
