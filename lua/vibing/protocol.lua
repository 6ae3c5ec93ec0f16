---@meta
-- Generated from crates/vibing-protocol by crates/vibing/src/schema.rs.

---@class vibing.protocol.Edits
---@field edits vibing.protocol.LineEdit[]
---@field revision integer
---@field undo vibing.protocol.Undo|nil
---@field follow integer|nil
---@field streamed boolean

---@class vibing.protocol.LineEdit
---@field first integer
---@field last integer
---@field lines string[]

---@alias vibing.protocol.Undo "join"|"never"

---@alias vibing.protocol.ErrorCode "bad_request"|"failed"|"stale"|"not_attached"|"forbidden"

---@class vibing.protocol.Hello
---@field version string
---@field options any
---@field folder string
---@field editor vibing.protocol.EditorHello|nil

---@class vibing.protocol.EditorHello
---@field pid integer
---@field socket string
---@field data string

---@class vibing.protocol.Session
---@field id string
---@field path string
---@field folder string
---@field state vibing.protocol.State
---@field task string
---@field branch string|nil
---@field approval vibing.protocol.Approval|nil
---@field pid integer|nil
---@field view integer|nil
---@field tmux vibing.protocol.Pane|nil

---@alias vibing.protocol.State "idle"|"running"|"waiting"

---@class vibing.protocol.Approval
---@field id integer
---@field title string
---@field detail string
---@field reason string
---@field explanation string
---@field text string
---@field secret boolean
---@field lasting boolean

---@class vibing.protocol.Pane
---@field server string
---@field pane string

---@class vibing.protocol.Snapshot
---@field revision integer|nil
---@field path string
---@field folder string
---@field stamp string|nil
---@field layout vibing.protocol.Layout
---@field from integer
---@field text string
---@field edited_past boolean
---@field owns_draft boolean
---@field other_drafts string|nil

---@class vibing.protocol.Layout
---@field crlf boolean
---@field bom boolean
---@field eol boolean
