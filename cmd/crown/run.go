package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/textfile"
	"github.com/crown/crown/runtime"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "answer a prompt, or chat if there is none", Action: run,
		Description: "Without -m, the model is " + runtime.DefaultModel + ".",
		Flags: append(computeFlags(
			&cli.StringFlag{Name: "prompt", Aliases: []string{"p"}, Usage: "the prompt"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true,
				Usage: "a text file that holds the prompt; CRLF is read as LF, and a final line end is dropped"},
			&cli.StringFlag{Name: "system-prompt", Aliases: []string{"sys"}, Usage: "the system message"},
			&cli.BoolFlag{Name: "raw", Usage: "continue the prompt as plain text, with no chat template"},
			&cli.IntFlag{Name: "n-predict", Aliases: []string{"n"}, Value: -1, Usage: "most tokens in a reply; -1 for no limit", Validator: atLeast(-1)},
			&cli.StringSliceFlag{Name: "stop", Usage: "text that ends a reply; may be repeated"},
			&cli.FloatFlag{Name: "temp", Value: 0.8, Usage: "temperature; 0 takes the likeliest token", Validator: within(0.0, 1e6)},
			&cli.IntFlag{Name: "top-k", Value: 40, Usage: "keep this many of the likeliest tokens; 0 keeps all"},
			&cli.FloatFlag{Name: "top-p", Value: 0.95, Usage: "keep the likeliest tokens up to this probability", Validator: within(0.0, 1)},
			&cli.FloatFlag{Name: "min-p", Value: 0.05, Usage: "keep tokens at least this fraction as likely as the likeliest", Validator: within(0.0, 1)},
			&cli.FloatFlag{Name: "repeat-penalty", Value: 1, Usage: "divides a recent token's logit", Validator: within(0.0, 1e6)},
			&cli.IntFlag{Name: "repeat-last-n", Value: 64, Usage: "how many tokens are recent; -1 for all", Validator: atLeast(-1)},
			&cli.FloatFlag{Name: "frequency-penalty", Usage: "is taken from a logit for each recent use", Validator: within(-1e6, 1e6)},
			&cli.FloatFlag{Name: "presence-penalty", Usage: "is taken from a logit for any recent use", Validator: within(-1e6, 1e6)},
			&cli.Int64Flag{Name: "seed", Aliases: []string{"s"}, Value: -1, Usage: "decides the random draws; -1 for a random seed"},
		), replyFlags()...),
	}
}

func params(c *cli.Command) runtime.Params {
	p := runtime.Params{
		Temperature: c.Float("temp"), TopK: c.Int("top-k"), TopP: c.Float("top-p"), MinP: c.Float("min-p"), Seed: uint64(c.Int64("seed")),
		RepeatLastN: c.Int("repeat-last-n"), RepeatPenalty: c.Float("repeat-penalty"),
		FrequencyPenalty: c.Float("frequency-penalty"), PresencePenalty: c.Float("presence-penalty"),
		MaxTokens: max(c.Int("n-predict"), 0), Stop: c.StringSlice("stop"),
	}
	if c.Int64("seed") == -1 {
		p.Seed = rand.Uint64()
	}
	if p.TopP == 0 { // which to llama.cpp means one token, not all
		p.TopK = 1
	}
	return p
}

func run(ctx context.Context, c *cli.Command) (err error) {
	prompt, once := c.String("prompt"), c.IsSet("prompt") || c.IsSet("file")
	switch {
	case c.IsSet("prompt") && c.IsSet("file"):
		return usagef("give the prompt with -p or with -f, not both")
	case c.Bool("raw") && !once:
		return usagef("--raw needs a prompt from -p or -f")
	case c.Bool("raw") && c.IsSet("system-prompt"):
		return usagef("--raw uses no template, so there is no place for -sys")
	case c.IsSet("file"):
		if prompt, err = textfile.Read(c.String("file")); err != nil {
			return err
		}
		prompt = strings.TrimSuffix(textfile.WithLF(prompt), "\n") // llama.cpp drops the last one too
	}
	m, err := open(ctx, c, runtime.DefaultModel, nil)
	if err != nil {
		return err
	}
	defer closing(m, &err)
	defer reportTraffic(c, m)
	if c.Int("n-predict") == 0 {
		return nil
	}
	if c.Bool("raw") {
		_, err := show(stdout(c), m.Complete(ctx, prompt, params(c)))
		return err
	}

	var messages []runtime.Message
	if c.IsSet("system-prompt") {
		messages = append(messages, runtime.Message{Role: "system", Content: c.String("system-prompt")})
	}
	answer := func(question string) error {
		messages = append(messages, runtime.Message{Role: "user", Content: question})
		reply, err := show(stdout(c), m.Chat(ctx, messages, params(c)))
		if messages = append(messages, runtime.Message{Role: "assistant", Content: reply}); errors.Is(err, runtime.ErrNoTemplate) {
			return fmt.Errorf("%w; use --raw", err)
		}
		return err
	}
	if once {
		return answer(prompt)
	}
	return converse(ctx, c, answer)
}

// show prints a reply as it comes, and returns it.
func show(w io.Writer, reply iter.Seq2[string, error]) (string, error) {
	var all strings.Builder
	for piece, err := range reply {
		if err == nil {
			_, err = io.WriteString(io.MultiWriter(w, &all), piece)
		}
		if err != nil {
			if all.Len() > 0 {
				fmt.Fprintln(w)
			}
			return all.String(), err
		}
	}
	_, err := fmt.Fprintln(w)
	return all.String(), err
}

// converse answers each line of the input until that ends.
func converse(ctx context.Context, c *cli.Command, answer func(string) error) error {
	in := bufio.NewReader(textfile.Stream(c.Root().Reader))
	for {
		fmt.Fprint(stderr(c), "> ")
		line, readErr := interruptibly(ctx, func() (string, error) { return in.ReadString('\n') })
		if strings.TrimSpace(line) != "" {
			if err := answer(strings.TrimRight(line, "\r\n")); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			fmt.Fprintln(stderr(c))
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
