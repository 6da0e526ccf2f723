package pki

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var webhookKey = client.ObjectKey{Name: WebhookConfiguration}

// readWebhooks returns a configuration with no webhooks if there is none.
func (k *Keeper) readWebhooks(ctx context.Context) (*admissionv1.ValidatingWebhookConfiguration, error) {
	config := &admissionv1.ValidatingWebhookConfiguration{}
	if err := k.client.Get(ctx, webhookKey, config); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read ValidatingWebhookConfiguration %s: %w", WebhookConfiguration, err)
	}
	return config, nil
}

// register gives the API server what it needs to trust us and to be trusted: caBundle, and for a
// webhook named NAME.DOMAIN the path /NAME/TOKEN.
func (k *Keeper) register(ctx context.Context, config *admissionv1.ValidatingWebhookConfiguration, b bundle, now time.Time) error {
	before := config.DeepCopy()
	for i := range config.Webhooks {
		target := &config.Webhooks[i].ClientConfig
		if k.opts.InjectCA {
			target.CABundle = bytes.Clone(b.trustPEM())
		}
		name, _, _ := strings.Cut(config.Webhooks[i].Name, ".")
		// A new authority's token is registered only once it signs, when every replica knows it. It is then
		// never replaced by the old one, or replicas whose clocks differ would keep overwriting each other.
		if pathOf(target) != "/"+name+"/"+b.newest.token() {
			setPath(target, "/"+name+"/"+b.signer(now).token())
		}
	}
	if equality.Semantic.DeepEqual(before.Webhooks, config.Webhooks) {
		return nil
	}
	if err := k.client.Patch(ctx, config, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("update ValidatingWebhookConfiguration %s: %w", WebhookConfiguration, err)
	}
	log.FromContext(ctx).Info("Updated the webhooks' clientConfig", "validatingWebhookConfiguration", WebhookConfiguration)
	return nil
}

func pathOf(target *admissionv1.WebhookClientConfig) string {
	if target.Service != nil {
		return ptr.Deref(target.Service.Path, "")
	}
	if address, err := url.Parse(ptr.Deref(target.URL, "")); err == nil {
		return address.Path
	}
	return ""
}

// setPath relies on the API server, which stores either a Service or a URL that parses.
func setPath(target *admissionv1.WebhookClientConfig, path string) {
	if target.Service != nil {
		target.Service.Path = &path
	} else if address, err := url.Parse(ptr.Deref(target.URL, "")); err == nil {
		address.Path = path
		target.URL = new(address.String())
	}
}
