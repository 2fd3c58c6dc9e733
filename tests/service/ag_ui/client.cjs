// One HttpAgent of @ag-ui/client, which does a run for each line of JSON that it reads.
const { createInterface } = require("node:readline");
const { HttpAgent } = require("@ag-ui/client");

async function main(url, threadId) {
  const agent = new HttpAgent({ url, threadId });
  for await (const line of createInterface({ input: process.stdin })) {
    const { say, ...parameters } = JSON.parse(line);
    if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
    const events = [];
    const onEvent = ({ event }) => void events.push(event);
    const ended = await agent.runAgent(parameters, { onEvent }).catch((e) => ({ thrown: `${e}` }));
    const { messages, pendingInterrupts: interrupts } = agent;
    console.log(JSON.stringify({ ...ended, events, messages, interrupts }));
  }
}

main(...process.argv.slice(2));
