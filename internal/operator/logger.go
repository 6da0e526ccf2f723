package operator

import (
	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	crzap "sigs.k8s.io/controller-runtime/pkg/log/zap"
)

// NewLogger returns the operator's logger.
func NewLogger(options *crzap.Options) logr.Logger {
	return crzap.New(crzap.UseFlagOptions(options), crzap.RawZapOpts(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return lazyCore{core} })))
}

// lazyCore encodes a logger's fields when it first logs. Every reconcile gets a logger with fields of
// its own, and few use it.
type lazyCore struct{ zapcore.Core }

func (c lazyCore) With(fields []zapcore.Field) zapcore.Core {
	return lazyCore{zapcore.NewLazyWith(c.Core, fields)}
}
