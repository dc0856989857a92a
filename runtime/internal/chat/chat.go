// Package chat turns a conversation into a prompt with the model's own Jinja template, set up as Hugging Face's
// transformers sets it up. Only the template can write a control token: the caller's strings stay text.
package chat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/tokenizer"
)

// ErrNoTemplate is what New returns for a model without a chat template, such as a base model.
var ErrNoTemplate = errors.New("the model has no chat template")

const templateKey = "tokenizer.chat_template"

// chatMLSource is the template that a file means by the name chatml.
const chatMLSource = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// A Template is a model's compiled chat template. It is safe for concurrent use.
type Template struct {
	marks
	budget func(vars dict) budget // of a rendering; tests shrink it
	named  map[string]int32       // the special tokens that a template knows by name
	plain  *jinja.Template
	// Some models have a second template for requests with tools. A fault in it fails only those.
	tools    *jinja.Template
	toolsErr error
}

// New compiles the chat template in a GGUF file's metadata.
func New(meta gguf.Metadata, tok *tokenizer.Tokenizer) (*Template, error) {
	t := &Template{marks: newMarks(tok), budget: budgetFor}
	var err error
	if t.plain, err = t.compile(meta, templateKey); err != nil {
		return nil, err
	}
	t.tools, t.toolsErr = t.compile(meta, templateKey+".tool_use")
	if errors.Is(t.toolsErr, ErrNoTemplate) {
		t.tools, t.toolsErr = t.plain, nil
	}
	t.findFrames()
	t.named = namedTokens(meta, tok)
	return t, nil
}

func namedTokens(meta gguf.Metadata, tok *tokenizer.Tokenizer) map[string]int32 {
	bos, _ := tok.BOS()
	named := map[string]int32{"bos_token": bos, "eos_token": tok.EOS()}
	for name, key := range map[string]string{"unk_token": "unknown", "pad_token": "padding", "mask_token": "mask"} {
		if id, found := meta.Int("tokenizer.ggml." + key + "_token_id"); found {
			named[name] = int32(id)
		}
	}
	return named
}

func (t *Template) compile(meta gguf.Metadata, key string) (*jinja.Template, error) {
	raw, present := meta[key]
	source, isText := raw.(string)
	if !present || isText && source == "" {
		return nil, ErrNoTemplate
	}
	if strings.TrimSpace(source) == "chatml" {
		source = chatMLSource
	}
	compiled, err := guarded(func() (*jinja.Template, error) {
		if !isText {
			return nil, fmt.Errorf("it is a %T, not a string", raw)
		}
		source, err := rewrite(source, t.trust)
		if err != nil {
			return nil, err
		}
		return jinja.Compile(source)
	})
	if err != nil {
		return nil, fmt.Errorf("the model's chat template (%s) does not compile: %s; use a raw prompt or another copy of the model",
			key, t.oneLine(err))
	}
	return compiled, nil
}

// Tokenizer returns the model's.
func (t *Template) Tokenizer() *tokenizer.Tokenizer { return t.tok }

// guarded turns a panic in the template engine, which a model file can provoke, into an error.
func guarded[T any](f func() (T, error)) (v T, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return f()
}

// render returns the prompt with its marks.
func (t *Template) render(req Request) (string, error) {
	vars, err := req.variables(t.distrust)
	if err != nil {
		return "", err
	}
	template := t.plain
	if vars["tools"].IsTruthy() {
		if t.toolsErr != nil {
			return "", t.toolsErr
		}
		template = t.tools
	}
	if req.DisguiseKeywords {
		disguiseKeywords(vars["tools"], t.theirs)
	}
	for name, id := range t.named {
		vars[name] = jinja.NewString(t.trust(t.tok.Spelling(id)))
	}
	m := &meter{budget: t.budget(vars)}
	maps.Copy(vars, m.functions(cmp.Or(req.Now, time.Now())))
	text, err := guarded(func() (string, error) { return template.RenderValues(vars) })
	if len(text) > maxValue {
		err = errTooLarge
	}
	if err != nil {
		return "", fmt.Errorf("the model's chat template cannot render this conversation: %s", t.oneLine(err))
	}
	return text, nil
}
