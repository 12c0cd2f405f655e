// Starts `clrewind dap`, and sends it the commands that the protocol has no request for.
const vscode = require("vscode");

async function send(expression) {
  try {
    const { result } = await vscode.debug.activeDebugSession.customRequest("evaluate", { expression, context: "repl" });
    vscode.debug.activeDebugConsole.appendLine(result);
  } catch (error) {
    vscode.window.showErrorMessage(error.message);
  }
}

/** Lists the work-group, and takes any other global id or a condition as it is typed. */
async function pickItem() {
  const { threads } = await vscode.debug.activeDebugSession.customRequest("threads");
  const group = threads.map(({ name }) => name.split(" ").pop()).map((id) => ({ label: id, command: `item ${id}` }));
  const picker = vscode.window.createQuickPick();
  picker.placeholder = "A global id such as 100,37, or a condition such as isnan(sum)";
  picker.items = group;
  picker.onDidChangeValue((text) => {
    const command = `${/^[\d\s,]+$/.test(text) ? "item" : "find"} ${text}`;
    picker.items = text.trim() ? [{ label: text, description: command, command }, ...group.filter((own) => own.label !== text)] : group;
  });
  picker.onDidAccept(() => {
    picker.selectedItems.forEach((own) => send(own.command));
    picker.hide();
  });
  picker.onDidHide(() => picker.dispose());
  picker.show();
}

async function pickDispatch() {
  const number = await vscode.window.showInputBox({ prompt: "The dispatch, counted from 0" });
  if (number) await send(`dispatch ${number}`);
}

async function withDefaults(folder, given) {
  const config = { type: "clrewind", request: "launch", name: "clrewind", cwd: folder?.uri.fsPath, ...given };
  if (!config.trace && !config.program) {
    const chosen = await vscode.window.showOpenDialog({ defaultUri: folder?.uri, filters: { Traces: ["cltrace"] } });
    if (!chosen) return undefined;
    config.trace = chosen[0].fsPath;
  }
  config.sources ??= (await vscode.workspace.findFiles("**/*.cl", null, 500)).map((uri) => uri.fsPath);
  return config;
}

exports.activate = (context) => {
  const program = () => vscode.workspace.getConfiguration("clrewind").get("path");
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("clrewind", { createDebugAdapterDescriptor: () => new vscode.DebugAdapterExecutable(program(), ["dap"]) }),
    vscode.debug.registerDebugConfigurationProvider("clrewind", { resolveDebugConfiguration: withDefaults }),
    vscode.commands.registerCommand("clrewind.pickItem", pickItem),
    vscode.commands.registerCommand("clrewind.pickDispatch", pickDispatch),
    vscode.commands.registerCommand("clrewind.why", (chosen) => chosen && send(`why ${chosen.variable.evaluateName}`)));
};
