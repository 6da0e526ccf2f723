// Mockapi serves the database service that the example operator calls.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/holdfast-operator/holdfast/docs/example/internal/mock"
)

func main() {
	address := flag.String("listen", "127.0.0.1:9000", "Address to serve on.")
	flag.Parse()
	log.Fatal(http.ListenAndServe(*address, mock.New()))
}
