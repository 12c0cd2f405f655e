const { browser, node } = require("globals");
const rules = { ...require("@eslint/js").configs.recommended.rules, "no-self-compare": "off" };

module.exports = [
  { files: ["src/view/web/*.js"], rules, languageOptions: { sourceType: "module", globals: browser } },
  { files: ["editors/**/*.js", "tests/front/*.js", "benches/*.js"], rules, languageOptions: { sourceType: "commonjs", globals: { ...node, ...browser } } },
];
