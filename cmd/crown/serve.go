package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "answer OpenAI's, Anthropic's and llama.cpp's HTTP APIs", Action: serve,
		Description: "Without -m, the model is " + runtime.DefaultModel + ".",
		Flags: append(computeFlags(flagsOf(settings.Host, settings.Port, settings.Alias, settings.Parallel, settings.Queue,
			settings.APIKey, settings.AllowOrigin, settings.AllowHost, settings.Grace, settings.LogFormat)...), replyFlags()...),
	}
}

// servedContext bounds the cache unless -c is given. Prefixes are kept until it is full, so all of it comes into use.
const servedContext = 32768

func commaList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

func serve(ctx context.Context, c *cli.Command) (err error) {
	o := server.Options{
		Alias: value(c, settings.Alias, &err), Parallel: value(c, settings.Parallel, &err), Queue: cmp.Or(value(c, settings.Queue, &err), -1),
		APIKeys: commaList(value(c, settings.APIKey, &err)), Origins: commaList(value(c, settings.AllowOrigin, &err)),
		Hosts: commaList(value(c, settings.AllowHost, &err)), Log: slog.New(slog.NewTextHandler(stderr(c), nil)),
	}
	if value(c, settings.LogFormat, &err) == "json" {
		o.Log = slog.New(slog.NewJSONHandler(stderr(c), nil))
	}
	host, port, grace := value(c, settings.Host, &err), value(c, settings.Port, &err), value(c, settings.Grace, &err)
	switch {
	case err != nil:
		return err
	case c.IsSet(settings.APIKey.Flag) && o.APIKeys == nil: // as when a script's variable is unset
		return usagef("--api-key is empty")
	case host == "":
		return usagef("--host is empty: use 0.0.0.0 for every address")
	}
	// The port comes first, since loading may take minutes.
	listener, err := net.Listen("tcp", net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)))
	if err != nil {
		return fmt.Errorf("%w; choose another --host or --port", err)
	}
	defer func() { _ = listener.Close() }() // Serve has, if it ran
	m, err := open(ctx, c, runtime.DefaultModel, func(r *runtime.Options) { r.MaxContext, r.Parallel = servedContext, o.Parallel })
	if err != nil {
		return err
	}
	defer closing(m, &err)
	s, err := server.New(m, o)
	if err != nil {
		return usageError{err}
	}
	if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() && o.APIKeys == nil {
		o.Log.Warn("anyone who can reach this address can use the model: set --api-key")
	}
	o.Log.Info("listening", "url", "http://"+listener.Addr().String(), "context", m.Context())
	return s.Serve(ctx, listener, time.Duration(grace)*time.Second)
}
