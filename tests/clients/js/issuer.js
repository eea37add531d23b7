// An OAuth server with a new key, on the given port. A token's claims can be changed by the
// request's form field `claims`, in JSON.
const [port, seconds] = process.argv.slice(2).map(Number);

async function main() {
  const { OAuth2Server } = await import("oauth2-mock-server");
  const server = new OAuth2Server();
  await server.issuer.keys.generate("RS256");
  server.service.on("beforeTokenSigning", ({ payload }, request) => {
    const own = { sub: "app", aud: "kafka", exp: payload.iat + seconds, scope: "kafka" };
    Object.assign(payload, own, JSON.parse(request.body.claims ?? "{}"));
  });
  await server.start(port, "127.0.0.1");
  console.log(`issuer ${server.issuer.url}`);
}

main();
