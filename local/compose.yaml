# Microsoft's Service Bus emulator, with fleetwarden's queues. See docs/development/testing.md.
name: fleetwarden
services:
  bus:
    image: mcr.microsoft.com/azure-messaging/servicebus-emulator
    depends_on: [sql]
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["./servicebus.json:/ServiceBus_Emulator/ConfigFiles/Config.json:ro"]
    environment:
      SQL_SERVER: sql
      ACCEPT_EULA: &eula ${ACCEPT_EULA:?set it to Y to accept the licences of both images}
      MSSQL_SA_PASSWORD: &password ${SQL_PASSWORD:?choose one that SQL Server finds strong}
  sql:
    image: mcr.microsoft.com/mssql/server:2022-latest
    environment:
      ACCEPT_EULA: *eula
      MSSQL_SA_PASSWORD: *password
