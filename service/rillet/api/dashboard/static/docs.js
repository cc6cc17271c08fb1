// The API's reference page. Without a validator, it asks no other host for anything.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", deepLinking: true, validatorUrl: null });
