// Loaded before every Node program in a container. It does two things that Node does not.
"use strict";
const net = require("net");

// 1. Connections go through the proxy. Node before 22.21 ignores the proxy variables, and so do
// many libraries. All of them end in this one method, whatever protocol they speak.
const connect = net.Socket.prototype.connect;
const THIS_CONTAINER = ["0.0.0.0", "::", "selfwright"];

function proxyFor(host, port) {
  const { env } = process;
  const setting = env.https_proxy ?? env.HTTPS_PROXY;
  if (!setting?.startsWith("http://") || THIS_CONTAINER.includes(host)) return null;
  const proxy = new URL(setting);
  const isNamedBy = (entry) => {
    const name = entry.replace(/^\*?\./, "");
    return name === "*" || [host, `${host}:${port}`].some((it) => `.${it}`.endsWith(`.${name}`));
  };
  const direct = (env.no_proxy ?? env.NO_PROXY ?? "").toLowerCase().split(/[\s,]+/).filter(Boolean);
  return [proxy.host, ...direct].some(isNamedBy) ? null : proxy;
}

function openTunnel(proxy, host, port, done) {
  const target = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const tunnel = new net.Socket({ allowHalfOpen: true });
  const fail = (reason) => {
    tunnel.destroy();
    done(Object.assign(new Error(`connect ${target}: ${reason}`), { code: "ECONNREFUSED" }));
  };
  const onError = (error) => fail(error.message);
  const onEnd = () => fail("The proxy gave no answer");
  let head = Buffer.alloc(0);
  const onData = (data) => {
    head = Buffer.concat([head, data]);
    const end = head.indexOf("\r\n\r\n");
    if (end < 0) return;
    tunnel.pause().off("data", onData).off("end", onEnd).off("error", onError).on("error", () => {});
    const status = head.toString("utf8", 9, head.indexOf("\r\n"));
    if (!status.startsWith("2")) return fail(status);
    tunnel.unshift(head.subarray(end + 4));
    done(null);
  };
  tunnel.on("data", onData).on("end", onEnd).on("error", onError);
  connect.call(tunnel, { host: proxy.hostname, port: proxy.port || 80, noDelay: true });
  tunnel.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`);
  return tunnel;
}

net.Socket.prototype.connect = function (...given) {
  const [first, second] = Array.isArray(given[0]) ? given[0] : given;
  const options =
    typeof first === "object" ? first : { port: first, host: typeof second === "string" && second };
  const host = String(options?.host || "localhost").toLowerCase();
  const port = Number(options?.port);
  const proxy = port > 0 && !options.path && /^\S+$/.test(host) && proxyFor(host, port);
  if (!proxy) return connect.apply(this, given);

  // A TLS socket starts its handshake as soon as it connects, so it can't ask the proxy itself.
  // It connects to a port of ours instead, once the tunnel behind that port is open.
  let tunnel;
  const entrance = net.createServer({ allowHalfOpen: true, noDelay: true }, (inner) => {
    entrance.close();
    inner.on("error", () => tunnel.destroy()).pipe(tunnel).pipe(inner);
    tunnel.on("error", () => inner.resetAndDestroy());
    inner.unref(); // Only the program's own socket keeps it running.
    tunnel.unref();
    inner.on("close", () => tunnel.destroySoon());
  });
  entrance.listen({ port: 0, exclusive: true }).unref();
  this.once("close", () => {
    if (entrance.listening && !this.bytesWritten) {
      entrance.close();
      tunnel?.destroy();
    }
  });
  const lookup = (_name, { all }, found) => {
    const address = "127.0.0.1";
    tunnel = openTunnel(proxy, host, port, (error) => {
      if (error) entrance.close();
      found(error, all ? [{ address, family: 4 }] : address, 4);
    });
  };
  const name = net.isIP(host) ? "tunnel" : host; // An address would not be looked up.
  const callback = given.flat().find((each) => typeof each === "function");
  const { port: ours } = entrance.address();
  return connect.call(this, { ...options, host: name, port: ours, family: 4, lookup }, callback);
};

// 2. `import` finds the approved packages, as `require` does through NODE_PATH.
const approved = "/opt/packages/npm/";
if (require("fs").existsSync(`${approved}node_modules`)) {
  const Module = require("module");
  const hooks = `${__dirname}/imports.cjs`;
  if (Module.registerHooks) Module.registerHooks({ resolve: require(hooks).resolveNow });
  // The older way runs the hooks in a thread, which loads this file too.
  else if (require("worker_threads").isMainThread) Module.register?.(`file://${hooks}`);
}
