// Drafts to start from. The first is what a new page shows.

export const EXAMPLES = {
  "A story": {
    prompt: "The lighthouse keeper opened the door and",
    messages: [{ role: "user", content: "Why is the sky blue? Answer in two sentences." }],
    parameters: { max_tokens: 64, temperature: 0.7 },
  },
  "The top 50 at every step": {
    prompt: "You are now a",
    parameters: { max_tokens: 24, logprobs: 50 },
  },
  "Score a sentence": {
    prompt: "The capital of France is Paris, and the capital of Spain is Lisbon.",
    parameters: { max_tokens: 0, echo: true },
  },
  "Why is my output empty?": {
    prompt: 'def is_even(number):\n    """Return True if the number is even."""\n',
    parameters: { max_tokens: 64, temperature: 0.2, top_p: 0.9, repetition_penalty: 1.2 },
  },
  "A chat that answers in JSON": {
    mode: "chat",
    messages: [{ role: "user", content: "Name a city and its country, as JSON." }],
    parameters: {
      max_tokens: 64,
      response_format: {
        type: "json",
        value: {
          type: "object",
          properties: { city: { type: "string" }, country: { type: "string" } },
          required: ["city", "country"],
          additionalProperties: false,
        },
      },
    },
  },
};
