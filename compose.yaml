# Bucketlog beside LocalStack, for development: docker compose up --build. See docs/localstack.md.
services:
  localstack:
    # The last image that needs no account.
    image: localstack/localstack:4.14.0
    environment:
      SERVICES: s3,dynamodb
      DISABLE_EVENTS: "1"
      SKIP_SSL_CERT_DOWNLOAD: "1"
    ports:
      - 127.0.0.1:4566:4566
    healthcheck:
      test: [CMD, curl, --fail, --silent, http://127.0.0.1:4566/_localstack/health]
      interval: 2s
      retries: 90

  bucketlog:
    build: .
    # It needs no key, so its ports are published on loopback alone.
    command: [serve, --create-storage, --auto-create-topics, --allow-keyless]
    environment:
      AWS_ACCESS_KEY_ID: test
      AWS_SECRET_ACCESS_KEY: test
      AWS_REGION: us-east-1
      BUCKETLOG_BUCKET: bucketlog
      BUCKETLOG_TABLE: bucketlog
      BUCKETLOG_S3_ENDPOINT: http://localstack:4566
      BUCKETLOG_DYNAMODB_ENDPOINT: http://localstack:4566
      # For Kafka clients on the host. Clients in other containers need bucketlog:9092.
      BUCKETLOG_KAFKA_ADVERTISE: 127.0.0.1:9092
      BUCKETLOG_MQTT_PORT: "1883"
      BUCKETLOG_AMQP_PORT: "5672"
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9092:9092
      - 127.0.0.1:1883:1883
      - 127.0.0.1:5672:5672
    depends_on:
      localstack:
        condition: service_healthy
    # A server takes up to 25 s to stop.
    stop_grace_period: 30s
