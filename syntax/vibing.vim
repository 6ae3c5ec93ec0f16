" Chats, and scratch buffers that show parts of one. The stock Markdown syntax is too slow for a stream, and would
" conceal characters in the commands that wait for approval.
if exists('b:current_syntax')
  finish
endif

syntax case match
syntax spell toplevel

" Prose. Each of these ends with its line.
syntax cluster vibingInline contains=vibingCode,vibingBold,vibingItalic,vibingLink,vibingUrl,vibingMention,@Spell
syntax region vibingItalic matchgroup=vibingDelimiter oneline concealends contains=vibingCode,@Spell
      \ start=/\%#=1\*\%([^[:space:](]\*\)\@5<!\ze[^[:space:]*./]/ end=/\S\@4<=\*\w\@!/
syntax region vibingBold matchgroup=vibingDelimiter oneline concealends contains=vibingCode,@Spell
      \ start=/\%#=1\*\*\%([[:alnum:]/]\*\*\)\@3<!\ze[^[:space:]*/]/ end=/\S\@4<=\*\*/
syntax region vibingCode matchgroup=vibingDelimiter start=/`/ end=/`/ oneline concealends contains=@NoSpell
syntax region vibingCode matchgroup=vibingDelimiter start=/``\ze[^`]/ end=/``/ oneline concealends contains=@NoSpell
syntax match vibingUrl /\%#=1https\=:\/\/[^[:space:]<>)]\+/ contains=@NoSpell display
syntax match vibingLink /\%#=1\[[^][]\+\]\ze([^()]\+)/ nextgroup=vibingTarget display
syntax match vibingTarget /([^()]\+)/ contained contains=@NoSpell display
syntax match vibingMention /\%#=1@\%(\w@\)\@2<!\%(file:\%("[^"]*"\|[^[:space:],]*\)\|agent:\S*\|\%(diagnostics\|quickfix\|diff\|buffer\|selection\|terminal\)\>\)/
      \ contains=@NoSpell display
syntax match vibingBullet /\%#=1^\s*\%([-*+]\|\d\+[.)]\)\ze\s/ display
syntax match vibingQuote /\%#=1^>.*/ contains=@vibingInline display
syntax match vibingHeading /\%#=1^#\{1,6} .*/ contains=vibingCode,@Spell display
syntax match vibingRule /\%#=1^\%(---\+\|<!--.*-->\)$/ display
syntax match vibingCommand /\%#=1^\/[[:alnum:]_:-]\+\ze\%( \|$\)/ display

" Tool calls. Their markers can be configured.
syntax match vibingToolMarker /\%#=1^[^[:alnum:][:space:]#*+>|`/-][^[:alnum:][:space:]]* \ze\%(\u\|mcp__\)[[:alnum:]_-]*(/
      \ nextgroup=vibingTool
syntax match vibingTool /[^(]\+/ contained nextgroup=vibingToolInput contains=@NoSpell
syntax match vibingToolInput /.*/ contained contains=@NoSpell
syntax region vibingToolResult start=/\%#=1^  ⎿/ skip=/\n     / end=/$/ contains=@NoSpell
syntax region vibingToolResult start=/\%#=1^  ⎿  +\d\+ -\d/ skip=/\n     / end=/$/ keepend contains=vibingToolAdded,vibingToolRemoved,@NoSpell
syntax match vibingToolAdded /^     +.*\|\%(⎿  \)\@5<=+\d\+/ contained
syntax match vibingToolRemoved /^     -.*\|\%(⎿  +\d\+ \)\@16<=-\d\+/ contained
syntax region vibingToolFailure start=/\%#=1^  ⎿  ✗/ skip=/\n     / end=/$/ contains=@NoSpell

" What is shown, and never sent.
syntax match vibingThinking /\%#=1^┊.*/ contains=@NoSpell display
syntax match vibingNote /\%#=1^◇.*/ contains=@NoSpell display
syntax match vibingError /\%#=1^◇ [^:]\+:\d\+: error: .*/ contains=@NoSpell display
syntax match vibingError /\%#=1^\*\*\%(Error\|Session Timeout\):\*\*.*/ contains=vibingStars,@NoSpell display
syntax match vibingStars /\%(^\|:\@1<=\)\*\*/ contained conceal
syntax region vibingApproval start=/\%#=1^◇ Approve? / skip=/\n◇/ end=/$/ keepend
      \ contains=vibingGutter,vibingQuestion,vibingKeys,@NoSpell
syntax match vibingGutter /^◇\%( │\)\=/ contained nextgroup=vibingAdded,vibingRemoved,vibingHunk
syntax match vibingQuestion /\%(^◇ \)\@4<=Approve? .*/ contained
syntax match vibingAdded /│\@3<= +.*/ contained
syntax match vibingRemoved /│\@3<= -.*/ contained
syntax match vibingHunk /│\@3<= @@.*/ contained
syntax match vibingKeys /\%(^◇ \)\@4<=\[.*/ contained contains=vibingKey
syntax match vibingKey /\[[^]]\+\]/ contained

syntax match vibingUser /\%#=1^## User\%(\s*<!--.*-->\)\=\s*$/ contains=vibingTime
syntax match vibingAssistant /\%#=1^## Assistant\%(\s*<.*>\)\=\s*$/ contains=vibingTime
syntax match vibingTime / <!--.*-->/ contained contains=vibingStamp
syntax match vibingStamp /<!-- \| <!-- unsent -->\|:\d\d\%( [-+]\d\d:\d\d\)\= -->/ contained conceal

syntax region vibingFrontmatter matchgroup=vibingRule start=/\%^---\s*$/ end=/^---\s*$/ contains=vibingSetting,@NoSpell
syntax match vibingSetting /^[[:alnum:]_.]\+\ze:/ contained

" Code fences, the places to start parsing from, and the highlight groups.
lua require("vibing.chat.paint").attach(vim.api.nvim_get_current_buf())

let b:current_syntax = 'vibing'
