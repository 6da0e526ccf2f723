// Package serve is what the provider commands share: their flags, TLS, rotation and graceful stop.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

const stopTimeout = 20 * time.Second

// Options say where and how to serve.
type Options struct {
	Listen, TokenFile, CertFile, KeyFile string
}

// Open makes a provider. Work that it starts in the background should end with ctx.
type Open func(ctx context.Context, log *slog.Logger) (providerapi.Provider, error)

// Main adds the shared flags to the command's own, serves until SIGTERM or SIGINT, and returns the exit status.
func Main(flags *flag.FlagSet, args []string, open Open) int {
	var options Options
	flags.StringVar(&options.Listen, "listen", "", "`address` to serve on, such as 127.0.0.1:8090 (required)")
	flags.StringVar(&options.TokenFile, "token-file", "", "`file` with the bearer token (required)")
	flags.StringVar(&options.CertFile, "tls-cert-file", "", "`file` with the certificate chain (required off loopback)")
	flags.StringVar(&options.KeyFile, "tls-key-file", "", "`file` with the certificate's key")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if flags.NArg() > 0 {
		_, _ = fmt.Fprintf(flags.Output(), "%s: unexpected argument %q\n", flags.Name(), flags.Arg(0))
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if err := Run(ctx, options, slog.New(slog.NewTextHandler(flags.Output(), nil)), open); err != nil {
		_, _ = fmt.Fprintf(flags.Output(), "%s: %v\n", flags.Name(), err)
		return 1
	}
	return 0
}

// Run serves until ctx ends, and then gives calls in flight 20 seconds. It calls open only once the
// options have proved good.
func Run(ctx context.Context, options Options, log *slog.Logger, open Open) error {
	switch {
	case options.Listen == "" || options.TokenFile == "":
		return errors.New("--listen and --token-file are required")
	case (options.CertFile == "") != (options.KeyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together")
	}
	address, err := net.ResolveTCPAddr("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if options.CertFile == "" && !address.IP.IsLoopback() {
		return fmt.Errorf("%s is not a loopback address, so --tls-cert-file and --tls-key-file are required", options.Listen)
	}
	token, err := newReloading(log, func() (string, error) { return readToken(options.TokenFile) })
	if err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	tlsConfig, err := options.tlsConfig(log)
	if err != nil {
		return err
	}
	var listener net.Listener
	if listener, err = net.ListenTCP("tcp", address); err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	if tlsConfig != nil {
		listener = tls.NewListener(listener, tlsConfig)
	}
	provider, err := open(ctx, log)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("/", providerapi.NewHandler(provider, func() string {
		current, err := token.get()
		if err != nil {
			return "" // removing the file revokes the token
		}
		return current
	}))
	log.Info("Serving", "address", listener.Addr().String(), "tls", tlsConfig != nil)
	return serveUntil(ctx, listener, &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      5 * time.Minute,
		IdleTimeout:       2 * time.Minute, // longer than the client's, which therefore closes first
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})
}

func serveUntil(ctx context.Context, listener net.Listener, server *http.Server) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}

func (o Options) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	if o.CertFile == "" {
		return nil, nil
	}
	certificate, err := newReloading(log, func() (tls.Certificate, error) { return tls.LoadX509KeyPair(o.CertFile, o.KeyFile) })
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		// Halfway through a rotation the two files do not match, and the last good pair serves.
		current, _ := certificate.get()
		return &current, nil
	}}, nil
}

func readToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token, err := providerapi.ParseToken(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return token, nil
}
