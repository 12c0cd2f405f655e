-- clrewind for nvim-dap. Go back with dap.step_back() and dap.reverse_continue().
local dap = require("dap")

vim.filetype.add({ extension = { cl = "opencl" } })
dap.adapters.clrewind = { type = "executable", command = "clrewind", args = { "dap" } }
dap.configurations.opencl = {
  {
    type = "clrewind",
    request = "launch",
    name = "Debug a trace",
    trace = function() return vim.fn.input("Trace: ", "", "file") end,
    item = function() return vim.fn.input("Work-item: ", "0") end,
    sources = { "${file}" },
  },
}
