// A package that `import` finds nowhere else is looked for among the approved ones.
"use strict";
const parentURL = "file:///opt/packages/npm/";

function orApproved(error, specifier, context, next) {
  if (error?.code !== "ERR_MODULE_NOT_FOUND" || /^([./#]|\w+:)/.test(specifier)) throw error;
  // A project's own copy that lacks this file must not be mixed with ours.
  if (!error.message.startsWith("Cannot find package")) throw error;
  const name = specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
  if (!require("fs").existsSync(new URL(`node_modules/${name}`, parentURL))) throw error;
  return next(specifier, { ...context, parentURL });
}

exports.resolve = (specifier, context, next) =>
  next(specifier, context).catch((error) => orApproved(error, specifier, context, next));

exports.resolveNow = (specifier, context, next) => {
  try {
    return next(specifier, context);
  } catch (error) {
    return orApproved(error, specifier, context, next);
  }
};
