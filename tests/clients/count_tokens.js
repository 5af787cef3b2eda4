// Prints how many GPT-2 tokens each string of the JSON list on standard input takes.

import { json } from "node:stream/consumers";
import { countTokens } from "gpt-tokenizer/encoding/r50k_base";

console.log(JSON.stringify((await json(process.stdin)).map((text) => countTokens(text))));
