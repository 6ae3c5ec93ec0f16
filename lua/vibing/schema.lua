-- Generated from crates/vibing-core/src/options by crates/vibing/src/schema.rs.
return {
  version = "0.2.0+3",
  options = {
    type = "object",
    properties = {
      agent = {
        type = "object",
        properties = {
          default_mode = { type = "string", enum = { "code", "plan", "explore", "auto" }, default = "code", takes = "\"code\", \"plan\", \"explore\" or \"auto\"" },
          default_model = { type = "string", default = "sonnet", takes = "a string" },
          prioritize_vibing_lsp = { type = "boolean", default = true, takes = "true or false" },
          engine = { type = "string", enum = { "auto", "api", "claude-cli" }, default = "auto", takes = "\"auto\", \"api\" or \"claude-cli\"" },
          default_provider = { type = "string", default = "anthropic", takes = "a string" },
          api_key_cmd = { type = "array", items = { type = "string", takes = "a string" }, takes = "a list of strings" },
          retries = { type = "integer", minimum = 0, default = 4, takes = "a whole number from 0" },
          idle_timeout = { type = "number", minimum = 0.1, maximum = 86400, default = 120, takes = "a number from 0.1" },
          budget = {
            type = "object",
            properties = {
              turn = { type = "number", minimum = 0, default = 5, takes = "a number from 0" },
              day = { type = "number", minimum = 0, takes = "a number from 0" },
            },
            takes = "a table",
          },
          on_quit = { type = "string", enum = { "continue", "cancel" }, default = "continue", takes = "\"continue\" or \"cancel\"" },
        },
        takes = "a table",
      },
      providers = {
        type = "object",
        values = {
          type = "object",
          properties = {
            api = { type = "string", enum = { "openai", "anthropic" }, takes = "\"openai\" or \"anthropic\"" },
            base_url = { type = "string", takes = "a string" },
            api_key_env = { type = "string", takes = "a string" },
            models = { type = "array", items = { type = "string", takes = "a string" }, takes = "a list of strings" },
          },
          takes = "a table",
        },
        default = {},
        takes = "a table",
      },
      chat = {
        type = "object",
        properties = {
          window = {
            type = "object",
            properties = {
              position = { type = "string", enum = { "current", "right", "left", "top", "bottom", "float" }, default = "current", takes = "\"current\", \"right\", \"left\", \"top\", \"bottom\" or \"float\"" },
              width = { type = "number", minimum = 0.05, default = 0.4, takes = "a number from 0.05" },
              border = { anyOf = { { type = "string", takes = "a string" }, { type = "array", items = { takes = "any value but a function" }, takes = "a list" } }, default = "rounded", takes = "a string or a list" },
            },
            takes = "a table",
          },
          auto_context = { type = "boolean", default = true, takes = "true or false" },
          context_position = { type = "string", enum = { "append", "prepend" }, default = "append", takes = "\"append\" or \"prepend\"" },
          save_location_type = { type = "string", enum = { "project", "user", "custom" }, default = "project", takes = "\"project\", \"user\" or \"custom\"" },
          save_dir = { type = "string", takes = "a string" },
          auto_title = { type = "boolean", default = true, takes = "true or false" },
          share_url = { type = "string", default = "https://paste.rs/", takes = "a string" },
        },
        takes = "a table",
      },
      permissions = {
        type = "object",
        properties = {
          mode = { type = "string", enum = { "default", "acceptEdits", "bypassPermissions", "plan", "dontAsk" }, default = "acceptEdits", takes = "\"default\", \"acceptEdits\", \"bypassPermissions\", \"plan\" or \"dontAsk\"" },
          allow = { type = "array", items = { type = "string", takes = "a string" }, default = { "Read", "Edit", "Write", "Glob", "Grep", "Skill" }, takes = "a list of strings" },
          ask = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
          deny = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
          rules = {
            type = "array",
            items = {
              type = "object",
              properties = {
                tools = { type = "array", items = { type = "string", takes = "a string" }, takes = "a list of strings" },
                paths = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
                commands = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
                patterns = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
                domains = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
                action = { type = "string", enum = { "allow", "ask", "deny" }, takes = "\"allow\", \"ask\" or \"deny\"" },
                message = { type = "string", takes = "a string" },
              },
              closed = true,
              required = { "tools", "action" },
              takes = "a table",
            },
            default = {},
            takes = "a list",
          },
        },
        takes = "a table",
      },
      sandbox = {
        type = "object",
        properties = {
          enabled = { type = "boolean", default = true, takes = "true or false" },
          read = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
          write = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
        },
        takes = "a table",
      },
      preview = {
        type = "object",
        properties = {
          enabled = { type = "boolean", default = false, takes = "true or false" },
        },
        takes = "a table",
      },
      review = {
        type = "object",
        properties = {
          in_buffer = { type = "boolean", default = true, takes = "true or false" },
          follow = { type = "boolean", default = false, takes = "true or false" },
        },
        takes = "a table",
      },
      query = {
        type = "object",
        properties = {
          position = { type = "string", enum = { "right", "left", "top", "bottom" }, default = "right", takes = "\"right\", \"left\", \"top\" or \"bottom\"" },
          size = { type = "number", minimum = 0.05, default = 0.4, takes = "a number from 0.05" },
        },
        takes = "a table",
      },
      keymaps = {
        type = "object",
        properties = {
          send = { type = "string", default = "<CR>", takes = "a string" },
          cancel = { type = "string", default = "<C-c>", takes = "a string" },
          add_context = { type = "string", default = "<C-a>", takes = "a string" },
          open_diff = { type = "string", default = "gd", takes = "a string" },
          open_file = { type = "string", default = "gf", takes = "a string" },
        },
        takes = "a table",
      },
      ui = {
        type = "object",
        properties = {
          wrap = { type = "string", enum = { "on", "off", "nvim" }, default = "on", takes = "\"on\", \"off\" or \"nvim\"" },
          tool_result_display = { type = "string", enum = { "none", "compact", "full" }, default = "compact", takes = "\"none\", \"compact\" or \"full\"" },
          gradient = {
            type = "object",
            properties = {
              enabled = { type = "boolean", default = true, takes = "true or false" },
              colors = { type = "array", items = { type = "string", pattern = "^#[0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F]$", takes = "a colour such as \"#cc3300\"" }, minItems = 2, default = { "#cc3300", "#fffe00" }, takes = "a list of strings" },
              interval = { type = "integer", minimum = 10, default = 100, takes = "a whole number from 10" },
            },
            takes = "a table",
          },
          alert = { type = "string", enum = { "auto", "bell", "off" }, default = "auto", takes = "\"auto\", \"bell\" or \"off\"" },
          tool_markers = {
            type = "object",
            values = {
              anyOf = {
                { type = "string", takes = "a string" },
                {
                  type = "object",
                  properties = {
                    default = { type = "string", takes = "a string" },
                    patterns = { anyOf = { { type = "array", items = { type = "array", items = { type = "string", takes = "a string" }, takes = "a list of strings" }, takes = "a list" }, { type = "object", values = { type = "string", takes = "a string" }, takes = "a table" } }, takes = "a list or a table" },
                  },
                  takes = "a table",
                },
              },
              takes = "a string or a table",
            },
            default = {
              Task = "▶",
              TaskComplete = "✓",
              default = "⏺",
            },
            takes = "a table",
          },
        },
        takes = "a table",
      },
      language = {
        anyOf = {
          { type = "string", takes = "a string" },
          {
            type = "object",
            properties = {
              default = { type = "string", takes = "a string" },
              chat = { type = "string", takes = "a string" },
              inline = { type = "string", takes = "a string" },
            },
            takes = "a table",
          },
        },
        takes = "a string or a table",
      },
      mcp = {
        type = "object",
        properties = {
          enabled = { type = "boolean", default = false, takes = "true or false" },
          auto_configure_claude_json = { type = "boolean", default = false, takes = "true or false" },
          servers = {
            type = "object",
            values = {
              type = "object",
              properties = {
                command = { type = "string", takes = "a string" },
                args = { type = "array", items = { type = "string", takes = "a string" }, default = {}, takes = "a list of strings" },
                env = { type = "object", values = { type = "string", takes = "a string" }, default = {}, takes = "a table" },
                url = { type = "string", takes = "a string" },
                headers = { type = "object", values = { type = "string", takes = "a string" }, default = {}, takes = "a table" },
              },
              takes = "a table",
            },
            default = {},
            takes = "a table",
          },
          timeout = { type = "number", minimum = 0.1, maximum = 86400, default = 60, takes = "a number from 0.1" },
        },
        takes = "a table",
      },
      remote = {
        type = "object",
        properties = {
          socket_path = { type = "string", takes = "a string" },
          auto_detect = { type = "boolean", default = true, takes = "true or false" },
        },
        takes = "a table",
      },
      daily_summary = {
        type = "object",
        properties = {
          save_dir = { type = "string", takes = "a string" },
          search_dirs = { type = "array", items = { type = "string", takes = "a string" }, takes = "a list of strings" },
        },
        takes = "a table",
      },
      publish = { type = "object", values = { type = "object", values = { takes = "any value but a function" }, takes = "a table" }, default = {}, takes = "a table" },
    },
    takes = "a table",
  },
}
