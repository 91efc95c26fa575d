Description: The queue from which Joiner learns that EC2 is about to take an instance away

Parameters:
  QueueName:
    Type: String

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: {Ref: QueueName}
      SqsManagedSseEnabled: true
      # Long enough for scheduled maintenance to outlast an outage of the controller. A stale notice does no harm.
      MessageRetentionPeriod: 86400

  Notices:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2, aws.health]
        detail-type:
          - AWS Health Event
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
      Targets:
        - Id: queue
          Arn: {"Fn::GetAtt": [Queue, Arn]}

  Senders:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              ArnEquals: {"aws:SourceArn": {"Fn::GetAtt": [Notices, Arn]}}
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              Bool: {"aws:SecureTransport": "false"}
