package operatorproc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
)

const webhookConfiguration = "holdfast"

// RouteWebhooks registers the shipped webhook configuration with URLs that point
// at this process, replacing any earlier one, and blocks until the API server
// has called it. The operator itself must supply caBundle.
func (o *Operator) RouteWebhooks(ctx context.Context) error {
	if o.WebhookURL == "" {
		return errors.New("this operator was started without Options.Webhooks")
	}
	before, err := o.evictionReviews(ctx)
	if err != nil {
		return err
	}
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	if err := retry.OnError(retry.DefaultBackoff, raced, func() error { return o.register(ctx) }); err != nil {
		return fmt.Errorf("register the webhooks: %w", err)
	}
	return o.Await(ctx, func(ctx context.Context) error {
		// Admission comes before the pod is looked up, so there need not be one.
		err := o.cp.Clientset.PolicyV1().Evictions(Namespace).Evict(ctx, &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "no-such-pod"},
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		after, err := o.evictionReviews(ctx)
		if err == nil && after == before {
			err = fmt.Errorf("the API server has not called %s", o.WebhookURL)
		}
		return err
	})
}

func (o *Operator) evictionReviews(ctx context.Context) (float64, error) {
	metrics, err := o.Metrics(ctx)
	return metrics.Select("controller_runtime_webhook_requests_total", `webhook="/eviction"`, `code="200"`).Sum(), err
}

func (o *Operator) register(ctx context.Context) error {
	config, err := shippedWebhooks(ctx)
	if err != nil {
		return err
	}
	configs := o.cp.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	earlier, err := configs.Get(ctx, config.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// Replicas share an authority, so keeping its bundle moves the route without a gap.
	var caBundle []byte
	exists := err == nil
	if exists && len(earlier.Webhooks) > 0 {
		caBundle = earlier.Webhooks[0].ClientConfig.CABundle
	}
	for i := range config.Webhooks {
		target := &config.Webhooks[i].ClientConfig
		url := o.WebhookURL + *target.Service.Path
		*target = admissionv1.WebhookClientConfig{URL: &url, CABundle: caBundle}
	}
	if exists {
		config.ResourceVersion = earlier.ResourceVersion
		_, err = configs.Update(ctx, config, metav1.UpdateOptions{})
	} else {
		_, err = configs.Create(ctx, config, metav1.CreateOptions{})
	}
	return err
}

func shippedWebhooks(ctx context.Context) (*admissionv1.ValidatingWebhookConfiguration, error) {
	root, err := binaries.Root(ctx)
	if err != nil {
		return nil, err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "config", "webhook", "configuration.yaml"))
	if err != nil {
		return nil, err
	}
	config := &admissionv1.ValidatingWebhookConfiguration{}
	return config, yaml.UnmarshalStrict(manifest, config)
}

// unrouteWebhooks removes the registration if it points at this process.
func (o *Operator) unrouteWebhooks() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	configs := o.cp.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		config, err := configs.Get(ctx, webhookConfiguration, metav1.GetOptions{})
		if err != nil || len(config.Webhooks) == 0 {
			return err
		}
		if url := config.Webhooks[0].ClientConfig.URL; url == nil || !strings.HasPrefix(*url, o.WebhookURL+"/") {
			return nil
		}
		return configs.Delete(ctx, config.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &config.UID, ResourceVersion: &config.ResourceVersion},
		})
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the webhooks' registration: %w", err)
	}
	return nil
}
