// The KafkaJS client. The README lists its arguments.
const { CompressionTypes, Kafka, logLevel } = require("kafkajs");

const [mode, bootstrap, topic, name, count, size] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: bootstrap.split(","),
  logLevel: logLevel.WARN,
  logCreator: () => (entry) => console.error(entry.log),
});

async function produce() {
  const producer = kafka.producer();
  await producer.connect();
  const values = Array.from({ length: Number(count) }, (_, n) => `${name}-${n}`);
  const messages = values.map((value) => ({ key: value, value }));
  await producer.send({ topic, messages, compression: CompressionTypes.GZIP });
  await producer.disconnect();
}

// Many producers at once, each of which sends all of its records at once.
async function crowd() {
  const messages = [{ value: Buffer.alloc(Number(size)) }];
  const run = async () => {
    const producer = kafka.producer();
    await producer.connect();
    const send = () => producer.send({ topic, messages });
    await Promise.all(Array.from({ length: Number(count) }, send));
    await producer.disconnect();
  };
  await Promise.all(Array.from({ length: Number(name) }, run));
}

async function consume() {
  const consumer = kafka.consumer({ groupId: name });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  let left = Number(count);
  await new Promise((resolve, reject) => {
    const eachMessage = async (record) => {
      console.log(`${record.topic} ${record.message.value}`);
      if (--left === 0) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  // Commits what `eachMessage` has seen.
  await consumer.disconnect();
}

({ produce, crowd, consume })[mode]();
