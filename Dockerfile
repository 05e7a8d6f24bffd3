# A server for HTTP, Kafka, MQTT and AMQP clients. See docs/deploying.md.
FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
# Everything that .dockerignore does not name, so that a file which the build comes to need is there already.
COPY . .
RUN node scripts/build.js && npm prune --omit=dev --omit=peer --ignore-scripts --no-audit --no-fund

FROM node:24-bookworm-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/bucketlog.js /usr/local/bin/bucketlog && install -d -o node -g node /data
USER node
WORKDIR /data
ENV BUCKETLOG_HOST=0.0.0.0
EXPOSE 8080 9092 1883 5672
ENTRYPOINT ["bucketlog"]
CMD ["serve"]
