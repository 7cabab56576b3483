# shellcheck shell=sh
# An ACP agent that says hello to every prompt, but first runs $1 if the prompt holds MISBEHAVE.

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
fill() { head -c "$1" /dev/zero | tr '\0' "$2"; }
nest() { fill "$1" '['; fill "$1" ']'; }

# Each of these leaves its frame open, for more members.
update() { printf '{"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"%s",' "$1"; }
write() { printf '{"id":"w","method":"fs/write_text_file","params":{"sessionId":"s","path":"%s/file",' "$PWD"; }

say() { update agent_message_chunk; printf '"content":{"type":"text","text":"%s"}}}}\n' "$1"; }

while read -r line; do
  id=${line#*\"id\":}
  id=${id%%,*}
  case $line in
    *'"initialize"'*) answer '{"protocolVersion":1}' ;;
    *'"session/new"'*)
      answer '{"sessionId":"s","modes":{"currentModeId":"default","availableModes":[{"id":"plan"},{"id":"default"},{"id":"full-access"}]}}' ;;
    *'"session/prompt"'*)
      case $line in *MISBEHAVE*) eval "$1" ;; esac
      say hello
      answer '{"stopReason":"end_turn"}' ;;
    *'"id"'*'"method"'*) answer '{}' ;;
  esac
done
