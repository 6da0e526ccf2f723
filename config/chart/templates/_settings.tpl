{{/*
The settings are checked while rendering, so that bad ones reach no cluster, whichever tool installs the
chart. The keys and bounds are generated from the operator's parser, and test/contract/chart compares
the verdicts of the two.
*/}}

{{/* What is wrong with a settings file, one problem a line. Takes rules and settings. */}}
{{- define "holdfast.settings.problems" }}
{{- $read := dict }}
{{- $problems := include "holdfast.settings.section" (dict "rules" .rules "read" $read "name" "" "value" .settings) }}
{{- $problems }}
{{- range $name, $amount := ternary $read dict (empty $problems) }}
  {{- $rule := get $.rules.keys $name }}
  {{- with $rule.cappedBy }}
    {{- $limit := get $read . | default (get $.rules.keys .).default }}
    {{- $nanoseconds := include "holdfast.settings.duration" $amount | int64 }}
    {{- if and (gt $nanoseconds (include "holdfast.settings.duration" $limit | int64)) (ne $nanoseconds (include "holdfast.settings.duration" $rule.default | int64)) }}
settings.{{ $name }}: {{ $amount }} is above settings.{{ . }}, which is {{ $limit }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if ge (len (toYaml .settings)) (int .rules.maxBytes) }}
settings: larger than the limit of {{ div .rules.maxBytes 1024 }} KiB
{{- end }}
{{- end }}

{{/* The problems in one section. Takes rules, name and value, and adds the text of each setting to read. */}}
{{- define "holdfast.settings.section" }}
{{- $names := get .rules.sections .name }}
{{- if kindIs "map" .value }}
  {{- range $key, $value := .value }}
    {{- $name := ternary $key (print $.name "." $key) (empty $.name) }}
    {{- if not (has $key $names) }}
unknown key {{ print "settings." $name | quote }}; allowed here: {{ join ", " $names }}
    {{- else if hasKey $.rules.sections $name }}
      {{- include "holdfast.settings.section" (dict "rules" $.rules "read" $.read "name" $name "value" $value) }}
    {{- else }}
      {{- $rule := get $.rules.keys $name }}
      {{- $text := include "holdfast.settings.text" (list $value) | trim }}
      {{- $_ := set $.read $name $text }}
      {{- with include "holdfast.settings.fault" (dict "rule" $rule "value" $value "text" $text) }}
settings.{{ $name }}: {{ . }}; allowed: {{ $rule.allowed }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- else if not (kindIs "invalid" .value) }}
settings.{{ .name }}: found {{ toJson .value | trunc 60 }}; allowed: a section with the keys {{ join ", " $names }}
{{- end }}
{{- end }}

{{/* The text that the operator will read for a scalar. It comes in a list, since it may be null. */}}
{{- define "holdfast.settings.text" }}
{{- if kindIs "string" (first .) }}{{ first . }}{{ else }}{{ toYaml (first .) }}{{ end }}
{{- end }}

{{/* What is wrong with one value, if anything. Takes rule, value and text. */}}
{{- define "holdfast.settings.fault" }}
{{- $kind := .rule.kind }}
{{- $quoted := trunc 60 .text | quote }}
{{- if kindIs "invalid" .value }}found no value
{{- else if kindIs "map" .value }}found a section
{{- else if eq $kind "patterns" }}{{ include "holdfast.settings.patternsFault" . }}
{{- else if eq $kind "work" }}{{ include "holdfast.settings.workFault" . }}
{{- else if kindIs "slice" .value }}found a list
{{- else if eq $kind "boolean" }}
  {{- if not (has (lower .text) (list "true" "yes" "on" "false" "no" "off")) }}{{ $quoted }} is not a boolean{{ end }}
{{- else if eq $kind "choice" }}
  {{- if not (has (lower .text) .rule.choices) }}{{ $quoted }} is not a choice{{ end }}
{{- else if eq $kind "number" }}
  {{- $number := trimSuffix ".0" .text | atoi }}
  {{- if not (regexMatch `^[+-]?\d+(\.0)?$` .text) }}{{ $quoted }} is not a whole number
  {{- else if or (lt $number (atoi .rule.least)) (gt $number (atoi .rule.most)) }}{{ $quoted }} is out of range
  {{- else if and (hasPrefix "0" .text) (ne $number 0) }}{{ $quoted }} could be octal or decimal: drop the leading zero
  {{- end }}
{{- else if eq $kind "duration" }}
  {{- $nanoseconds := include "holdfast.settings.duration" .text }}
  {{- if not $nanoseconds }}{{ $quoted }} is not a duration: write a number and a unit (ms, s, m, h or d), such as 90s or 1d12h
  {{- else if or (lt (int64 $nanoseconds) (include "holdfast.settings.duration" .rule.least | int64)) (gt (int64 $nanoseconds) (include "holdfast.settings.duration" .rule.most | int64)) }}{{ $quoted }} is out of range
  {{- end }}
{{- else if eq $kind "rate" }}
  {{- $rate := include "holdfast.settings.rate" (trimPrefix "-" .text) }}
  {{- if not $rate }}{{ $quoted }} is not a rate: write a number a second, such as 10 or 0.5, or add a period, as in 600/m, 5000/h or 300/15m
  {{- else if hasPrefix "-" .text }}{{ $quoted }} is out of range
  {{- else if eq $rate "0" }}
  {{- else if or (lt (float64 $rate) (include "holdfast.settings.rate" .rule.least | float64)) (gt (float64 $rate) (include "holdfast.settings.rate" .rule.most | float64)) }}{{ $quoted }} is out of range
  {{- else if regexMatch `^0\d` .text }}{{ $quoted }} could be octal or decimal: drop the leading zero
  {{- end }}
{{- else if eq $kind "url" }}
  {{- /* urlParse is the operator's parser, but it stops the rendering with no key's name, so the usual mistakes are caught first. */}}
  {{- if and .text (not (and (regexMatch `^(?i:https)://(\[[^/?#@]+\]|[^\s/?#@:]*)(:\d*)?([/?#]|$)` .text) (urlParse .text).host)) }}it is not an https URL without a password{{ end }}
{{- else if eq $kind "ca" }}
  {{- if and .text (ne (lower .text) "system") }}{{ include "holdfast.settings.bundleFault" .text }}{{ end }}
{{- else }}
  {{- fail (print "the chart cannot check a setting of the kind " $kind) }}
{{- end }}
{{- end }}

{{/*
What is wrong with a PEM bundle, which may hold a key and so is never quoted. Helm cannot parse a certificate,
so this checks only that each has the length that its first bytes state.
*/}}
{{- define "holdfast.settings.bundleFault" }}
{{- $blocks := rest (splitList "-----BEGIN" .) }}
{{- $faults := ternary (list "it holds no PEM certificate") list (empty $blocks) }}
{{- range $i, $block := $blocks }}
  {{- $body := regexFind `^ CERTIFICATE-----[ \t\r]*\n[^-]*\n-----END CERTIFICATE-----[ \t\r]*(\n|$)` $block }}
  {{- $der := regexReplaceAll `(-----END)? CERTIFICATE-----|\s` $body "" | b64dec }}
  {{- if not (hasPrefix " CERTIFICATE-----" $block) }}
    {{- $faults = append $faults (printf "PEM block %d is not a certificate, and every agent would get a copy" (add1 $i)) }}
  {{- else if not $body }}
    {{- $faults = append $faults (printf "PEM block %d is cut short, or has lost its line breaks" (add1 $i)) }}
  {{- else if lt (len $der) 4 }}
    {{- $faults = append $faults (printf "PEM block %d is damaged" (add1 $i)) }}
  {{- else if ne (len $der) (ternary (add 3 (index $der 2)) (add 4 (mul 256 (index $der 2)) (index $der 3)) (eq (int (index $der 1)) 129) | int) }}
    {{- $faults = append $faults (printf "PEM block %d is damaged" (add1 $i)) }}
  {{- end }}
{{- end }}
{{- join ", " $faults }}
{{- end }}

{{- define "holdfast.settings.workFault" }}
{{- $text := .text }}
{{- if kindIs "slice" .value }}{{ $text = join "," .value }}{{ end }}
{{- $items := regexSplit `[,\s]+` (lower $text) -1 | compact }}
{{- $faults := ternary (list "it is empty") list (empty $items) }}
{{- $ports := list }}
{{- if ne (join "," $items) "none" }}
  {{- range $items }}
    {{- $port := trimPrefix "port:" . | atoi }}
    {{- if and (regexMatch `^port:\d+$` .) (gt $port 0) (le $port 65535) }}{{ $ports = append $ports $port | uniq }}
    {{- else if not (has . (list "terminal" "exec" "ssh" "port-forward" "cpu")) }}{{ $faults = append $faults (print (trunc 32 . | quote) " is no kind of work") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if gt (len $ports) 8 }}{{ $faults = append $faults "it has more than 8 ports" }}{{ end }}
{{- join ", " $faults }}
{{- end }}

{{- define "holdfast.settings.patternsFault" }}
{{- $faults := list }}
{{- if kindIs "slice" .value }}
  {{- range $i, $item := .value }}
    {{- $text := include "holdfast.settings.text" (list $item) }}
    {{- if or (kindIs "map" $item) (kindIs "slice" $item) (not (trim $text)) (regexMatch `\p{Cc}` $text) }}
      {{- $faults = append $faults (printf "item %d must be a user name on one line" $i) }}
    {{- else if not (trimAll "*" $text) }}
      {{- $faults = append $faults (printf "item %d matches every user, so no drain would ever get a deadline" $i) }}
    {{- end }}
  {{- end }}
{{- else }}
  {{- $faults = list (print "found " (trunc 60 .text | quote)) }}
{{- end }}
{{- join ", " $faults }}
{{- end }}

{{/*
A duration in nanoseconds, or nothing if the text is not one. dateModify is Go's parser, but it ignores
bad text, which the extra nanosecond tells from a zero.
*/}}
{{- define "holdfast.settings.duration" }}
{{- $epoch := toDate "2006Z07" "1970Z" }}
{{- $unsigned := regexReplaceAll `^[+-]` . "" }}
{{- $days := regexFind `^[\d.]+d` $unsigned }}
{{- $hours := sub (dateModify (print "1ns" (replace "d" "h" $days)) $epoch).UnixNano 1 }}
{{- $rest := sub (dateModify (print "1ns" (trimPrefix $days $unsigned)) $epoch).UnixNano 1 }}
{{- if eq $unsigned "0" }}0
{{- else if and $unsigned (ge $hours 0) (ge $rest 0) (le $hours (div (sub 9223372036854775807 $rest) 24)) }}
  {{- add (mul $hours 24) $rest | mul (ternary -1 1 (hasPrefix "-" .)) }}
{{- end }}
{{- end }}

{{/* A rate as a number a day, or nothing if the text is not one. Helm's division rounds, so a day keeps the bounds whole. */}}
{{- define "holdfast.settings.rate" }}
{{- $syntax := `^((?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)(?: */ *([1-9]\d{0,5})?([smhd]))?$` }}
{{- if regexMatch $syntax . }}
  {{- $perDay := get (dict "" 86400 "s" 86400 "m" 1440 "h" 24 "d" 1) (regexReplaceAll $syntax . "${3}") }}
  {{- $count := regexReplaceAll $syntax . "${1}" | float64 }}
  {{- /* The floor keeps a tiny rate from being rounded to 0, which is allowed. */}}
  {{- if $count }}{{ divf (mulf $count $perDay) (regexReplaceAll $syntax . "${2}" | default 1) | maxf 1e-9 }}{{ else }}0{{ end }}
{{- end }}
{{- end }}
