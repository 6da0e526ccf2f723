package podcache

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func TestPagesGrowUntilOneIsTooLarge(t *testing.T) {
	const pods = 500
	var mu sync.Mutex
	var limits []int
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		mu.Lock()
		limits = append(limits, limit)
		mu.Unlock()
		var page corev1.PodList
		for i := from; i < min(pods, from+limit); i++ {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}
			if i >= 150 && i < 250 {
				pod.Annotations = map[string]string{"x": strings.Repeat("x", maxPageBytes/90)}
			}
			page.Items = append(page.Items, pod)
		}
		if from+limit < pods {
			page.Continue = strconv.Itoa(from + limit)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page)
	}))
	defer server.Close()
	api, err := corev1client.NewForConfig(&rest.Config{Host: server.URL, QPS: -1, WrapTransport: MeterPages})
	require.NoError(t, err)

	list, err := listTrimmed(t.Context(), metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return api.Pods("").List(ctx, options)
	}, toRecord)
	require.NoError(t, err)
	records, err := meta.ExtractList(list)
	require.NoError(t, err)
	require.Len(t, records, pods)
	assert.Equal(t, strconv.Itoa(pods-1), records[pods-1].(*Record).name())
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, []int{50, 100, 200, 50, 50, 50, 100, 200}, limits)
}
